# The Python package. It is built for the Python that pip or Python_EXECUTABLE names, or else for that of .venv, if
# that Python has nanobind. A sanitized library cannot be loaded into an ordinary Python.
if(NETTUNE_SANITIZE)
  return()
endif()
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "The Python to build the module for")
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3 CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "The Python module is left out: it needs Python's headers and nanobind; see scripts/install test")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(nettune_python NB_SUPPRESS_WARNINGS ${sources})
nettune_join_folders(nettune_python)
target_link_libraries(nettune_python PRIVATE nettune_api)
# No symbol of ours may meet one of another package's in the same process.
target_link_options(nettune_python PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(nettune_python nettune)

# build/python is laid out as an installed package is: the programs lie beside the extension, which looks for them there.
set(package ${PROJECT_BINARY_DIR}/python/nettune)
set_target_properties(nettune_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                PYTHON ${Python_EXECUTABLE})
file(GLOB files CONFIGURE_DEPENDS nettune/*.py nettune/*.pyi nettune/py.typed)
set(programs nettune nettune-builder nettune-worker)
list(TRANSFORM programs PREPEND ${PROJECT_BINARY_DIR}/ OUTPUT_VARIABLE program_paths)
file(GLOB stale ${package}/*.py ${package}/*.pyi)
file(REMOVE ${stale} ${package}/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path ${files} ${program_paths})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS nettune_python ${programs} DESTINATION nettune COMPONENT python)
endif()

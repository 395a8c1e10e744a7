nettune_library(nettune_runtime_core FOLDERS . cpu cuda format gpu opencl PUBLIC Threads::Threads nettune_routines
                PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(nettune_runtime_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_include_directories(nettune_runtime_core PUBLIC include)
target_compile_definitions(nettune_runtime_core PRIVATE NETTUNE_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Google's cpu_features. On ARM the kernel tells what the CPU has.
  find_path(CPU_FEATURES_INCLUDE_DIR cpu_features/cpuinfo_x86.h REQUIRED)
  find_library(CPU_FEATURES_LIBRARY NAMES libcpu_features.a cpu_features REQUIRED)
  target_include_directories(nettune_runtime_core SYSTEM PRIVATE ${CPU_FEATURES_INCLUDE_DIR})
  target_link_libraries(nettune_runtime_core PRIVATE ${CPU_FEATURES_LIBRARY})
endif()

# What a deployment links: the C API, and no other symbol.
add_library(nettune_runtime SHARED c_api/runtime.cpp)
target_include_directories(nettune_runtime PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(nettune_runtime PRIVATE nettune_runtime_core)
target_link_options(nettune_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)
set_target_properties(nettune_runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

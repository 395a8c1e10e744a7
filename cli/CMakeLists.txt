find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(nettune ${sources})
nettune_join_folders(nettune)
target_link_libraries(nettune PRIVATE nettune_tools CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(nettune nettune-builder nettune-worker)
# This code only parses arguments and prints results, and optimising it would take several times as long as compiling it.
target_compile_options(nettune PRIVATE -O0)

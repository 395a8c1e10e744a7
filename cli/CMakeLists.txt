find_package(CLI11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(nettune ${sources})
nettune_join_folders(nettune)
target_link_libraries(nettune PRIVATE nettune_tools CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(nettune nettune-builder nettune-worker)
# This code only parses arguments and prints results, so it gets the optimisation that is quick to compile. With none at
# all, the linker would use its slow copies of std::string's functions throughout the program.
target_compile_options(nettune PRIVATE $<$<CONFIG:Release>:-O1>)

nettune_library(nettune_codegen FOLDERS . PUBLIC nettune_process nettune_schedule PRIVATE nlohmann_json::nlohmann_json)

add_executable(nettune-builder builder/main.cpp)
target_link_libraries(nettune-builder PRIVATE nettune_codegen nettune_gpu_codegen nettune_llvm)

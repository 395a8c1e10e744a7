find_package(simdjson REQUIRED)
nettune_library(nettune_log FOLDERS . PUBLIC nettune_task
                PRIVATE nettune_runtime_core nlohmann_json::nlohmann_json simdjson::simdjson)

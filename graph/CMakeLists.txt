nettune_library(nettune_task FOLDERS base expr task PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json TBB::tbb)
target_include_directories(nettune_task SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
nettune_library(nettune_graph FOLDERS . ops passes PUBLIC nettune_task nettune_routines)

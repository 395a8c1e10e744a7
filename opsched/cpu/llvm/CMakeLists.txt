find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_library(LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} NO_DEFAULT_PATH REQUIRED)
find_library(LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} NO_DEFAULT_PATH REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

nettune_library(nettune_llvm FOLDERS . PUBLIC nettune_cpu
                PRIVATE nettune_runtime_core ${LLD_ELF} ${LLD_COMMON} LLVM ZLIB::ZLIB ${ZSTD_LIBRARY} Threads::Threads)
target_include_directories(nettune_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

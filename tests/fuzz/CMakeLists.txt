set(parsers nettune_codegen nettune_frontend nettune_arrays nettune_taskscheduler ${LEVELDB_LIBRARY})
nettune_test(findings_test LIBRARIES ${parsers})

# Only the fuzz preset can link it. Elsewhere it is declared for the linters.
add_executable(nettune-fuzz EXCLUDE_FROM_ALL fuzzer/entry.cpp readers.cpp)
target_link_libraries(nettune-fuzz PRIVATE ${parsers} GTest::gtest)
target_link_options(nettune-fuzz PRIVATE -fsanitize=fuzzer)

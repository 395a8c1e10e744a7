nettune_test(runtime_test LIBRARIES nettune_runtime_core nettune_runtime ${CMAKE_DL_LIBS}
             PROGRAMS test_kernels cuda_stand_in)

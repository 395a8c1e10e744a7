nettune_test(gpu_test LIBRARIES nettune_api nettune_models nettune_measure nettune_gpu_codegen nettune_runtime
             PROGRAMS nettune nettune-builder nettune-worker cuda_stand_in)
target_sources(gpu_test PRIVATE ../opsched_schedules/random_graph.cpp ../opsched_schedules/narrow_graph.cpp
                                ../opsched_schedules/sized_runs.cpp)

nettune_test(passes_test LIBRARIES nettune_graph nettune_models)
target_sources(passes_test PRIVATE ../opsched_schedules/random_graph.cpp ../opsched_schedules/narrow_graph.cpp
                                   ../opsched_schedules/sized_runs.cpp)

nettune_library(nettune_plan FOLDERS plan math PUBLIC nettune_task)
foreach(family cpu gpu)
  nettune_library(nettune_${family} FOLDERS ${family}/plan ${family}/sketch ${family}/lower PUBLIC nettune_plan)
endforeach()
nettune_library(nettune_schedule FOLDERS space PUBLIC nettune_cpu nettune_gpu PRIVATE TBB::tbb)

# Only nettune-builder links the code generators.
nettune_library(nettune_gpu_codegen FOLDERS gpu/source PUBLIC nettune_gpu PRIVATE nettune_runtime_core ${CMAKE_DL_LIBS})
if(NETTUNE_CPU_TARGETS)
  add_subdirectory(cpu/llvm)
else()
  nettune_library(nettune_llvm FOLDERS cpu PUBLIC nettune_cpu)
endif()

foreach(folder process codegen log measure search)
  add_subdirectory(${folder})
endforeach()

# For CMAKE_PROJECT_INCLUDE. The cross build saves time at -O1, but the CPU kernels are compiled as they ship.
file(GLOB_RECURSE cpu_sources src/cpu/*.c src/formats/*.c src/ops/*/cpu*.c)
set_source_files_properties(${cpu_sources} PROPERTIES COMPILE_OPTIONS -O3)

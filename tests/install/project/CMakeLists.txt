# A user's project, which sees only an installed smforge. The test puts the examples' sources beside it.
cmake_minimum_required(VERSION 3.16)
project(outside C)
enable_testing()
find_package(smforge 0.1 REQUIRED)

smforge_add_engine(model PROFILE profile.yaml TARGETS sm_75 sm_86 OPTIONS --strict VERIFY)
get_target_property(engine model SMFORGE_ENGINE)

foreach(linkage "" -static)
  add_executable(load${linkage} load.c checked_gemm.c)
  target_link_libraries(load${linkage} PRIVATE smforge::runtime${linkage} m)
  add_test(NAME load${linkage} COMMAND load${linkage} "${engine}" projection)

  add_executable(jit${linkage} jit.c checked_gemm.c)
  target_link_libraries(jit${linkage} PRIVATE smforge::builder${linkage} m)
  add_test(NAME jit${linkage} COMMAND jit${linkage})
endforeach()

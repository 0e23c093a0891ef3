# The script `run` here makes a cross build, and runs its tests under an emulator.
add_executable(cpu-bits EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/programs/cpu_bits.c")
target_link_libraries(cpu-bits PRIVATE smforge-harness)

if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(exec_source "${CMAKE_CURRENT_LIST_DIR}/programs/emulated_exec.c")
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\",\"" emulator)
  set_source_files_properties("${exec_source}" PROPERTIES COMPILE_DEFINITIONS "SMF_EMULATOR=\"${emulator}\"")
  target_sources(test-support INTERFACE "${exec_source}")
endif()

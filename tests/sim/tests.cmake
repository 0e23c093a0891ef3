# The program holds the simulator itself, so that it can also reach the parts that are not exported.
target_link_libraries(test-sim PRIVATE smforge-sim-objects)

# The conformance kit loads the real library, once for every kind of device that has cases.
foreach(device t4 a100 rtx-3090 orin l4 h100 b200 sm_103 thor rtx-5090 gb10)
  set(name sim-conformance-${device})
  if(Python3_FOUND AND EXISTS "${SMF_SHARED_DIR}/conformance/conform.py")
    add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" "${SMF_SHARED_DIR}/conformance/conform.py"
             $<TARGET_FILE:smforge-sim> "${SMF_SHARED_DIR}/conformance")
  else()
    smf_add_skipped_test(${name} "this needs Python and ${SMF_SHARED_DIR}/conformance")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS unsanitized ENVIRONMENT "SMFORGE_SIM_DEVICES=${device}")
endforeach()

# The next kit's cases that the simulator can run.
foreach(case t4:sm75 a100:sm80 h100:sm90)
  string(REPLACE ":" ";" case "${case}")
  list(GET case 0 device)
  list(GET case 1 target)
  set(name sim-conformance-int8-${device})
  set(kit "${SMF_SHARED_DIR}/conformance-next")
  if(Python3_FOUND AND EXISTS "${kit}/conform.py")
    add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" "${kit}/conform.py" $<TARGET_FILE:smforge-sim>
             "${kit}/${target}_gemm_s8.json")
  else()
    smf_add_skipped_test(${name} "this needs Python and ${kit}")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS unsanitized ENVIRONMENT "SMFORGE_SIM_DEVICES=${device}")
endforeach()

# The program holds the simulator itself, so that it can also reach the parts that are not exported.
target_link_libraries(test-sim PRIVATE smforge-sim-objects)

# Each conformance kit loads the real library, once for every kind of device that has cases.
foreach(kit conformance conformance-next)
  set(folder "${SMF_SHARED_DIR}/${kit}")
  foreach(device t4 a100 rtx-3090 orin l4 h100 b200 sm_103 thor rtx-5090 gb10)
    set(name sim-${kit}-${device})
    if(Python3_FOUND AND EXISTS "${folder}/conform.py")
      add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" "${folder}/conform.py" $<TARGET_FILE:smforge-sim> "${folder}")
    else()
      smf_add_skipped_test(${name} "this needs Python and ${folder}")
    endif()
    set_tests_properties(${name} PROPERTIES LABELS unsanitized ENVIRONMENT "SMFORGE_SIM_DEVICES=${device}")
  endforeach()
endforeach()

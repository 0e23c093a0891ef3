# Python is not built with a sanitizer, so it cannot load an extension that is.
if(NOT SMF_SANITIZE)
  add_test(NAME python COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" quick)
  add_test(NAME python-slow COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" with_torch)
  add_test(NAME python-vllm COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" with_vllm)
  set_tests_properties(python python-slow python-vllm PROPERTIES
    ENVIRONMENT "SMF_BUILD_DIR=${PROJECT_BINARY_DIR}" SKIP_RETURN_CODE 77 LABELS unsanitized)
  set_property(TEST python-slow python-vllm APPEND PROPERTY LABELS slow)
  # They take longest, so they start first.
  set_tests_properties(python-slow python-vllm PROPERTIES COST 1000)
endif()

# Python is not built with a sanitizer, so it cannot load an extension that is.
if(NOT SMF_SANITIZE)
  add_test(NAME python COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" quick)
  add_test(NAME python-slow COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" with_torch)
  set_tests_properties(python python-slow PROPERTIES
    ENVIRONMENT "SMF_BUILD_DIR=${PROJECT_BINARY_DIR}" SKIP_RETURN_CODE 77 LABELS unsanitized)
  set_property(TEST python-slow APPEND PROPERTY LABELS slow)
endif()

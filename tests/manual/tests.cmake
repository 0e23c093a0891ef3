# The examples use Python, which cannot load an extension that is built with a sanitizer.
if(NOT SMF_SANITIZE)
  add_test(NAME manual COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" -m "not slow")
  add_test(NAME manual-slow COMMAND "${CMAKE_CURRENT_LIST_DIR}/run" -m slow)
  set_tests_properties(manual manual-slow PROPERTIES SKIP_RETURN_CODE 77 LABELS unsanitized
    ENVIRONMENT "SMF_BUILD_DIR=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER}")
  set_property(TEST manual-slow APPEND PROPERTY LABELS slow)
endif()

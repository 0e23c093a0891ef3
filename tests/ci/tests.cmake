# It builds a project of its own, so sanitizers would add only time.
if(NOT SMF_SANITIZE)
  add_test(NAME check-skips COMMAND bash "${CMAKE_CURRENT_LIST_DIR}/planted_skips.sh" "${PROJECT_SOURCE_DIR}")
  set_tests_properties(check-skips PROPERTIES LABELS slow SKIP_RETURN_CODE 77)
endif()

add_test(NAME nvrtc-versions
  COMMAND bash "${CMAKE_CURRENT_LIST_DIR}/versions.sh" $<TARGET_FILE:smforge-cli> "${PROJECT_SOURCE_DIR}/.deps/nvrtc")
set_tests_properties(nvrtc-versions PROPERTIES LABELS slow SKIP_RETURN_CODE 77)

add_test(NAME install
  COMMAND bash "${CMAKE_CURRENT_LIST_DIR}/outside_project.sh" "${PROJECT_SOURCE_DIR}" "${SMF_CUDA_INCLUDE}")
set_tests_properties(install PROPERTIES LABELS slow)

# These tests plant faults with the helpers of verify's tests.
target_sources(test-rows PRIVATE "${PROJECT_SOURCE_DIR}/tools/cli/report.c" verify/engines.c)
target_link_libraries(test-rows PRIVATE smforge-verify)
add_dependencies(test-rows smforge-cli smforge-sim)

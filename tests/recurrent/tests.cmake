# These tests plant faults with the helpers of verify's tests.
target_sources(test-recurrent PRIVATE "${PROJECT_SOURCE_DIR}/tools/cli/report.c" verify/engines.c)
target_link_libraries(test-recurrent PRIVATE smforge-verify)
add_dependencies(test-recurrent smforge-cli smforge-sim)

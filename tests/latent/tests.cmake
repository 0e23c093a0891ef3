# These tests plant faults with the helpers of verify's tests.
target_sources(test-latent PRIVATE "${PROJECT_SOURCE_DIR}/tools/cli/report.c" verify/engines.c)
target_link_libraries(test-latent PRIVATE smforge-verify)
add_dependencies(test-latent smforge-cli smforge-sim)

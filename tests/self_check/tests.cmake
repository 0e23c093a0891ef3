# The faults are planted as verify's tests plant theirs.
target_sources(test-self_check PRIVATE "${PROJECT_SOURCE_DIR}/tools/cli/report.c" verify/engines.c)
target_link_libraries(test-self_check PRIVATE smforge-verify smforge-bench)
add_dependencies(test-self_check smforge-sim)

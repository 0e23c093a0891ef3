# The tests read reports with the command line's own accessors, and run it with its tests' helpers.
target_sources(test-verify PRIVATE "${PROJECT_SOURCE_DIR}/tools/cli/report.c" cli/commands.c)
target_link_libraries(test-verify PRIVATE smforge-verify)
add_dependencies(test-verify smforge-cli)

target_link_libraries(test-bench PRIVATE smforge-bench)
add_dependencies(test-bench smforge-cli)

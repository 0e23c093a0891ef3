add_dependencies(test-cli smforge-cli)

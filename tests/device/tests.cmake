add_dependencies(test-device smforge-sim)

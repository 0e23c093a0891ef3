add_dependencies(test-runtime smforge-sim)

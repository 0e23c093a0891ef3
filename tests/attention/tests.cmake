add_dependencies(test-attention smforge-sim)

add_dependencies(test-gemm smforge-sim)

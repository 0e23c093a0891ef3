target_compile_definitions(test-examples PRIVATE "SMF_C_COMPILER=\"${CMAKE_C_COMPILER}\"")
add_dependencies(test-examples example-load example-jit smforge-cli smforge-sim)

target_sources(test-custom PRIVATE cli/commands.c)
add_dependencies(test-custom smforge-cli smforge-sim)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(smforge-verify STATIC ${sources})
target_link_libraries(smforge-verify PUBLIC smforge-oracle)

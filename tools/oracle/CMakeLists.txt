# The references that verify and bench judge results by.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(smforge-oracle STATIC ${sources})
target_link_libraries(smforge-oracle PUBLIC smforge-harness)

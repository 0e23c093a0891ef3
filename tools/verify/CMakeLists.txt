file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(smforge-verify STATIC ${sources})
target_include_directories(smforge-verify PUBLIC "${PROJECT_SOURCE_DIR}/tools")
target_link_libraries(smforge-verify PUBLIC smforge-builder-static)

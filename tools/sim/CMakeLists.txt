file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
# The objects are a target of their own so that tests can reach the parts that are not exported.
add_library(smforge-sim-objects OBJECT ${sources})
target_include_directories(smforge-sim-objects PUBLIC .)
target_link_libraries(smforge-sim-objects PUBLIC smforge-builder-static)
# Lane loops vectorise only at -O3, whatever the build type. Registers are read as words and as pairs of words.
target_compile_options(smforge-sim-objects PRIVATE
  $<$<NOT:$<CONFIG:Debug>>:-O3> -fno-strict-aliasing -fno-math-errno -fno-trapping-math)

add_library(smforge-sim MODULE $<TARGET_OBJECTS:smforge-sim-objects>)
target_link_libraries(smforge-sim PRIVATE smforge-builder-static)
target_link_options(smforge-sim PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(smforge-sim PROPERTIES LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

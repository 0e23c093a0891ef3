# What `smforge bench` and `smforge tune` do. The PyTorch script is built in, so the program needs no path to it.
smf_embed(bench_script_files "${CMAKE_CURRENT_SOURCE_DIR}" "pytorch_peer.py")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(smforge-bench STATIC ${sources} "${PROJECT_BINARY_DIR}/bench_script_files.c")
target_link_libraries(smforge-bench PUBLIC smforge-oracle)

# For the script dispatch-cost. Symbols are bound at the start, so that no call counts the loader's work.
add_executable(dispatch-calls EXCLUDE_FROM_ALL dispatch/main.c)
target_link_libraries(dispatch-calls PRIVATE smforge-bench "-Wl,-z,now")
add_dependencies(dispatch-calls smforge-shared)

# For the script self-check-cost.
add_executable(self-check-binds EXCLUDE_FROM_ALL self_check/main.c)
target_link_libraries(self-check-binds PRIVATE smforge-bench)

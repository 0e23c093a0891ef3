# Each folder here is a release. Its program is linked as a user's is, with the shared library.
file(GLOB release_programs CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*/program.c")
foreach(program IN LISTS release_programs)
  get_filename_component(release "${program}" DIRECTORY)
  get_filename_component(release "${release}" NAME)
  add_executable(program-${release} "${program}")
  set_target_properties(program-${release} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(program-${release} PRIVATE smforge-shared)
  add_dependencies(test-release program-${release})
endforeach()
add_dependencies(test-release smforge-cli)

# old_runtime.c makes its calls with the harness, and builds an earlier release against the same cuda.h.
target_link_libraries(test-release PRIVATE smforge-bench)
target_compile_definitions(test-release PRIVATE "SMF_CUDA_INCLUDE=\"${SMF_CUDA_INCLUDE}\"")

if(Python3_FOUND)
  add_test(NAME abi COMMAND Python3::Interpreter -B -m unittest test_abi WORKING_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}")
  # unittest writes no report, so its closing line tells of skips.
  set_tests_properties(abi PROPERTIES LABELS slow SKIP_REGULAR_EXPRESSION "OK \\((skipped|expected failures)=")
  set_property(TEST abi APPEND PROPERTY ENVIRONMENT "SMF_BUILD_DIR=${PROJECT_BINARY_DIR}")
else()
  smf_add_skipped_test(abi "this needs Python")
endif()

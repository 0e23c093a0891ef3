# Each folder is one Criterion program, test-FOLDER. Suites named slow_* get the label slow, which tools/test
# leaves to CI. A folder's own tests.cmake may add libraries to its program, and tests of other kinds.
find_path(SMF_criterion_INCLUDE criterion/criterion.h)
find_library(SMF_criterion_LIBRARY criterion)
if(NOT SMF_criterion_INCLUDE OR NOT SMF_criterion_LIBRARY)
  message(STATUS "The tests are left out: install libcriterion-dev, or let tools/test do that.")
  return()
endif()
set(SMF_TEST_CACHE "${PROJECT_BINARY_DIR}/test-cache" CACHE PATH "The compile cache of the tests")
find_package(Python3 COMPONENTS Interpreter)

# Criterion and pytest write a report here for each test, in which .ci/check-skips finds what they skipped.
set(reports "${PROJECT_BINARY_DIR}/test-reports")
file(MAKE_DIRECTORY "${reports}")

# Stands for a test that cannot be set up, so that it is reported as skipped and not left out in silence.
function(smf_add_skipped_test name reason)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped: ")
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test-support STATIC EXCLUDE_FROM_ALL ${support_sources})
target_include_directories(test-support PUBLIC . "${PROJECT_SOURCE_DIR}/tools" "${SMF_criterion_INCLUDE}")
target_link_libraries(test-support PUBLIC smforge-builder-static "${SMF_criterion_LIBRARY}")
target_compile_definitions(test-support PUBLIC
  "SMF_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\""
  "SMF_BINARY_DIR=\"${PROJECT_BINARY_DIR}\""
  "SMF_SHARED_DIR=\"${SMF_SHARED_DIR}\"")

function(smf_add_test_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(sources)
    add_executable(test-${folder} ${sources})
    set_target_properties(test-${folder} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
    target_link_libraries(test-${folder} PRIVATE test-support)
    add_test(NAME ${folder} COMMAND test-${folder} --jobs 1 --filter "!(slow_*)" "--tap=${reports}/${folder}.tap")
  endif()
  foreach(source IN LISTS sources)
    file(STRINGS "${source}" slow_tests REGEX "Test\\(slow_")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
    if(slow_tests AND NOT TEST ${folder}-slow)
      add_test(NAME ${folder}-slow COMMAND test-${folder} --jobs 1 --filter "slow_*"
               "--tap=${reports}/${folder}-slow.tap")
      set_tests_properties(${folder}-slow PROPERTIES LABELS slow)
    endif()
  endforeach()
  include(${folder}/tests.cmake OPTIONAL)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
list(REMOVE_ITEM folders support CMakeLists.txt .clang-tidy)
foreach(folder IN LISTS folders)
  smf_add_test_folder(${folder})
endforeach()

# The tests share one compile cache, and leave the user's alone.
get_property(tests DIRECTORY PROPERTY TESTS)
foreach(test IN LISTS tests)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT "SMFORGE_CACHE=${SMF_TEST_CACHE}"
               "PYTEST_ADDOPTS=\"--junitxml=${reports}/${test}.xml\"")
endforeach()

target_link_libraries(test-bench PRIVATE smforge-bench)
add_dependencies(test-bench smforge-cli)

# Valgrind and Python cannot run code that is built with a sanitizer.
if(NOT SMF_SANITIZE)
  set(folder_of_scripts "${PROJECT_SOURCE_DIR}/tools/bench")
  file(GLOB scripts CONFIGURE_DEPENDS RELATIVE "${folder_of_scripts}" "${folder_of_scripts}/*-cost"
       "${folder_of_scripts}/*_costs.py")
  foreach(script IN LISTS scripts)
    add_test(NAME ${script} COMMAND "${CMAKE_CURRENT_LIST_DIR}/run-cost" ${script})
    set_tests_properties(${script} PROPERTIES LABELS slow SKIP_RETURN_CODE 77
                         ENVIRONMENT "SMF_BUILD_DIR=${PROJECT_BINARY_DIR}")
  endforeach()
endif()

# What `cmake --install` lays down. All of it finds the rest by relative paths, so a prefix may be moved.
include(CMakePackageConfigHelpers)

install(TARGETS smforge-shared smforge-static smforge-builder-shared smforge-builder-static smforge-cli)
install(TARGETS smforge-sim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/smforge TYPE INCLUDE)
install(DIRECTORY configs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/smforge)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# The program writes its own manual page and completion, so they cannot go stale.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT smforge.1 smforge.bash
    COMMAND smforge-cli help man > smforge.1
    COMMAND smforge-cli help completion > smforge.bash
    DEPENDS smforge-cli)
  add_custom_target(smforge-manual ALL DEPENDS smforge.1 smforge.bash)
  install(FILES "${PROJECT_BINARY_DIR}/smforge.1" DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES "${PROJECT_BINARY_DIR}/smforge.bash" RENAME smforge
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

set(runtime_dependencies xxhash zstd pthreadpool pthread ${CMAKE_DL_LIBS} m)
set(builder_dependencies yaml json-c csv pcre2-8)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/smforge)
configure_package_config_file(cmake/smforge-config.cmake.in package/smforge-config.cmake
  INSTALL_DESTINATION ${package_folder}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/smforge-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION ${package_folder})
install(FILES cmake/AddEngine.cmake DESTINATION ${package_folder})

function(smf_install_pkg_config name description requires)
  file(RELATIVE_PATH includes "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  list(JOIN ARGN " -l" private)
  configure_file(cmake/smforge.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
smf_install_pkg_config(smforge "Loads smforge engines and launches their kernels" "" ${runtime_dependencies})
smf_install_pkg_config(smforge-builder "Plans and compiles smforge engines" smforge ${builder_dependencies})

# smforge_add_engine(NAME PROFILE file [OUTPUT file] [TARGETS target...] [OPTIONS option...] [VERIFY])
#
# Adds the target NAME, which builds OUTPUT (by default NAME.engine in the current binary folder) and holds its
# path in the property SMFORGE_ENGINE. OPTIONS go to `smforge build`. VERIFY adds the test NAME-verify, which
# is strict if the build is.
function(smforge_add_engine name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "VERIFY" "PROFILE;OUTPUT" "TARGETS;OPTIONS")
  if(NOT ARG_PROFILE OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: smforge_add_engine(NAME PROFILE file [OUTPUT file] [TARGETS target...] "
                        "[OPTIONS option...] [VERIFY])")
  endif()
  if(NOT ARG_OUTPUT)
    set(ARG_OUTPUT "${name}.engine")
  endif()
  get_filename_component(profile "${ARG_PROFILE}" ABSOLUTE)
  get_filename_component(engine "${ARG_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  if(ARG_TARGETS)
    list(JOIN ARG_TARGETS "," targets)
    list(APPEND ARG_OPTIONS --target "${targets}")
  endif()

  # Only smforge knows all that a profile depends on (models, probes, timings, sources, NVRTC), so it always
  # runs. Its cache makes that quick, and the engine's time changes only with its bytes.
  set(fresh "${CMAKE_CURRENT_BINARY_DIR}/${name}.fresh")
  add_custom_target(${name} ALL
    COMMAND smforge::cli build "${profile}" -o "${fresh}" ${ARG_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${fresh}" "${engine}"
    BYPRODUCTS "${engine}" "${fresh}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  set_target_properties(${name} PROPERTIES SMFORGE_ENGINE "${engine}")
  if(ARG_VERIFY)
    list(FILTER ARG_OPTIONS INCLUDE REGEX "^--strict$")
    add_test(NAME ${name}-verify COMMAND smforge::cli verify "${engine}" ${ARG_OPTIONS})
  endif()
endfunction()

# libsmforge and libsmforge-builder, each shared and static. Tools and tests link the static ones, which
# also give them the internal headers.

# Makes NAME.c, which defines the smf_embedded_file list NAME from the files that match under ROOT.
function(smf_embed name root pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${root}/${pattern}")
  add_custom_command(OUTPUT "${PROJECT_BINARY_DIR}/${name}.c"
    COMMAND "${CMAKE_COMMAND}" "-DNAME=${name}" "-DROOT=${root}" "-DPATTERN=${pattern}"
            "-DOUTPUT=${PROJECT_BINARY_DIR}/${name}.c" -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
    DEPENDS ${files} "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake" VERBATIM)
endfunction()

function(smf_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "GLOBS;SOURCES;LINK")
  list(TRANSFORM ARG_GLOBS PREPEND "${PROJECT_SOURCE_DIR}/src/")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARG_GLOBS})
  add_library(${name}-objects OBJECT ${sources} ${ARG_SOURCES})
  add_library(${name}-static STATIC $<TARGET_OBJECTS:${name}-objects>)
  add_library(${name}-shared SHARED $<TARGET_OBJECTS:${name}-objects>)
  foreach(internal ${name}-objects ${name}-static)
    target_include_directories(${internal} PUBLIC include src kernels)
    target_include_directories(${internal} SYSTEM PUBLIC "${SMF_CUDA_INCLUDE}")
    target_link_libraries(${internal} PUBLIC ${ARG_LINK})
  endforeach()
  set_target_properties(${name}-static ${name}-shared PROPERTIES OUTPUT_NAME ${name})
  # No release breaks a program, so the soname never changes.
  set_target_properties(${name}-shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  target_include_directories(${name}-shared PUBLIC include)
  target_link_libraries(${name}-shared PRIVATE ${ARG_LINK})
endfunction()

smf_add_library(smforge
  GLOBS base/*.c target/*.c formats/*.c device/*.c engine/*.c cpu/*.c runtime/*.c
        ops/kind.c ops/desc.c ops/*/op.c ops/*/cpu*.c
  LINK smf::xxhash smf::zstd smf::pthreadpool Threads::Threads ${CMAKE_DL_LIBS} m)
# A call's frame holds its argument struct in the 64-bit slots that expressions read.
file(GLOB_RECURSE runtime_sources "${PROJECT_SOURCE_DIR}/src/runtime/*.c")
set_source_files_properties(${runtime_sources} PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)

smf_embed(smf_kernel_files "${PROJECT_SOURCE_DIR}/kernels" "*")
# The shared builder takes a private copy of the runtime's internals, which libsmforge.so does not export.
smf_add_library(smforge-builder
  GLOBS config/*.c plan/*.c compile/*.c ops/*/plan.c ops/*/plan/*.c
  SOURCES "${PROJECT_BINARY_DIR}/smf_kernel_files.c"
  LINK smforge-static smf::yaml smf::json-c smf::csv smf::pcre2-8)
target_link_libraries(smforge-builder-shared PUBLIC smforge-shared)
target_link_options(smforge-builder-shared PRIVATE "LINKER:--exclude-libs,ALL")
# The two pass handles to each other, so the builder needs a symbol that only its own release exports.
string(MAKE_C_IDENTIFIER "smf_private_release_${PROJECT_VERSION}" release_symbol)
foreach(library smforge-shared smforge-builder-shared)
  target_sources(${library} PRIVATE cmake/same_release.c)
  target_compile_definitions(${library} PRIVATE SMF_RELEASE_SYMBOL=${release_symbol})
endforeach()
target_compile_definitions(smforge-builder-shared PRIVATE SMF_IN_BUILDER)
set_target_properties(smforge-builder-shared PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
# One more place to look for NVRTC: beside the cuda.h that this build used, unless that is in pip's
# temporary folder.
if(NOT SKBUILD)
  get_filename_component(cuda_root "${SMF_CUDA_INCLUDE}" DIRECTORY)
endif()
target_compile_definitions(smforge-builder-objects PRIVATE "SMF_BUILD_CUDA_ROOT=\"${cuda_root}\"")

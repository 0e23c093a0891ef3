cmake_minimum_required(VERSION 3.16)
file(STRINGS include/smforge/status.h version REGEX "define SMF_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(smforge VERSION ${version} LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/smforge/status.h)

option(SMF_BUILD_TESTS "Build the tests, where Criterion is installed" ON)
option(SMF_WERROR "Treat warnings as errors" OFF)
set(SMF_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
set(SMF_SHARED_DIR "${PROJECT_SOURCE_DIR}/../shared" CACHE PATH
    "Outside test data (conformance/ and data/); tests that need it skip without it")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE)
# A contracted multiply-add would make bits depend on the compiler.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -ffp-contract=off)
if(SMF_WERROR)
  add_compile_options(-Werror)
endif()
if(SMF_SANITIZE)
  add_compile_options(-fsanitize=${SMF_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SMF_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Libraries.cmake)

foreach(folder tools/sim tools/harness tools/oracle tools/verify tools/bench tools/cli tools/python examples)
  add_subdirectory(${folder})
endforeach()

# A wheel has a layout of its own.
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(SMF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# Finds the libraries that smforge links, as the targets smf::NAME, and the folder of cuda.h.
find_package(Threads REQUIRED)

function(smf_require name header package)
  find_path(SMF_${name}_INCLUDE ${header} PATH_SUFFIXES ${name})
  find_library(SMF_${name}_LIBRARY ${name})
  if(NOT SMF_${name}_INCLUDE OR NOT SMF_${name}_LIBRARY)
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
    return()
  endif()
  add_library(smf::${name} INTERFACE IMPORTED)
  target_include_directories(smf::${name} INTERFACE "${SMF_${name}_INCLUDE}")
  target_link_libraries(smf::${name} INTERFACE "${SMF_${name}_LIBRARY}")
endfunction()

smf_require(yaml yaml.h libyaml-dev)
smf_require(json-c json_object.h libjson-c-dev)
smf_require(csv csv.h libcsv-dev)
smf_require(pcre2-8 pcre2.h libpcre2-dev)
smf_require(xxhash xxhash.h libxxhash-dev)
smf_require(zstd zstd.h libzstd-dev)
smf_require(pthreadpool pthreadpool.h libpthreadpool-dev)
if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Libraries are missing. Install them, or let tools/run do that. On Debian and Ubuntu:\n"
                      "  sudo apt-get install ${missing_packages}")
endif()

# tools/run unpacks NVIDIA's wheels here on a machine without a toolkit.
set(SMF_WHEEL_DIR "${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13")
if(SKBUILD)
  # pip installs one of them for the build, into a folder that is gone afterwards.
  find_path(SMF_CUDA_INCLUDE cuda.h PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES nvidia/cu13/include NO_DEFAULT_PATH)
endif()
# A toolkit calls an Arm server sbsa, and a Jetson aarch64. The header is the same for every processor, so a
# cross build takes the host's.
find_path(SMF_CUDA_INCLUDE cuda.h NO_CMAKE_FIND_ROOT_PATH
  HINTS "${SMF_WHEEL_DIR}" ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX /usr/local/cuda /opt/cuda
  PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include
                targets/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux/include)
if(NOT SMF_CUDA_INCLUDE)
  message(FATAL_ERROR "cuda.h is missing. Install a CUDA 12 or 13 toolkit, set CUDA_HOME to one, "
                      "or let tools/run fetch the header and NVRTC.")
endif()

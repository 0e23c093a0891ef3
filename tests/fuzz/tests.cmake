# The readers serve libFuzzer, this folder's replay of what that found, and the damage tests in engine/.
file(GLOB reader_sources CONFIGURE_DEPENDS fuzz/readers/*.c)
add_library(fuzz-readers STATIC EXCLUDE_FROM_ALL ${reader_sources} "${PROJECT_SOURCE_DIR}/tools/bench/idle_driver.c")
target_include_directories(fuzz-readers PUBLIC .
  PRIVATE "${PROJECT_SOURCE_DIR}/tools" "${PROJECT_SOURCE_DIR}/tools/sim")
target_link_libraries(fuzz-readers PUBLIC smforge-oracle)
target_compile_definitions(fuzz-readers PRIVATE "SMF_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

# Only tools/fuzz links these two, which takes clang.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/libfuzzer/main.c fuzz/libfuzzer/mutate_plan.c
               fuzz/libfuzzer/mutate_text.c)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
add_executable(fuzz-engine-seeds EXCLUDE_FROM_ALL fuzz/libfuzzer/engine_seeds.c)
target_link_libraries(fuzz-engine-seeds PRIVATE fuzz-readers)

foreach(program test-fuzz fuzzer)
  target_link_libraries(${program} PRIVATE fuzz-readers smforge-sim-objects)
  target_link_options(${program} PRIVATE "LINKER:--wrap=open,--wrap=stat,--wrap=access")
endforeach()

# Optimising instrumented vector code would take half of the fuzzer's build, and readers spend no time in it.
if(SMF_SANITIZE MATCHES fuzzer)
  file(GLOB vector_code "${PROJECT_SOURCE_DIR}/src/cpu/simd/*.c" "${PROJECT_SOURCE_DIR}/tools/sim/*/*.c")
  list(FILTER vector_code EXCLUDE REGEX "/tools/sim/(ptx|support)/")
  set_source_files_properties(${vector_code} TARGET_DIRECTORY smforge-objects smforge-sim-objects
                              PROPERTIES COMPILE_OPTIONS -O0)
endif()

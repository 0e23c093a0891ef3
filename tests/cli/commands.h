/* Running the smforge program as a user does. */
#ifndef SMF_TESTS_COMMANDS_H
#define SMF_TESTS_COMMANDS_H

#include "support/support.h"

#define LLAMA_PROFILE "'" SMF_SOURCE_DIR "/configs/llama-3-8b.yaml'"
#define NO_DRIVER "SMFORGE_DRIVER=./absent.so "

/* The standard output of a command that must succeed. */
const char *output_of(const char *command);
/* The value at a JSON pointer in that output, as text. */
const char *json_at(const char *output, const char *pointer);
void assert_refused(const char *command, int status, const char *message_part);
/* Writes small.yaml: one small GEMM for sm_89. */
void write_small_profile(void);

#endif

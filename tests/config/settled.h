/* Profiles settled into the planner's input. Every result lives until the test ends. */
#ifndef SMF_TESTS_CONFIG_SETTLED_H
#define SMF_TESTS_CONFIG_SETTLED_H

#include "config/spec.h"
#include "support/support.h"

/* The rest of a profile that needs no model. */
#define ONE_OP "ops: [{name: a, gemm: {n: 64, k: 64}}]\n"
#define TINY_MODEL "{\"model_type\": \"gpt2\", \"n_embd\": 128, \"n_head\": 2, \"vocab_size\": 9}"
#define LLAMA_PATH SMF_SOURCE_DIR "/configs/models/llama-3-8b.json"
#define LLAMA "model: " LLAMA_PATH "\n"

smf_status settle_config(const smf_config *config, smf_build_spec *spec, smf_error *error);
smf_status settle_file(const char *path, smf_build_spec *spec, smf_error *error);
/* These write the text to profile.yaml in the scratch folder. */
smf_build_spec settled(const char *profile);
void assert_refused(const char *profile, const char *message_part);
/* Writes JSON that has single quotes for double ones. */
void write_json(const char *name, const char *text);
/* Writes the text to m.json there, and gives a profile for that model. */
const char *with_model(const char *json);

/* NULL if there is none. */
const smf_op_desc *find_op(const smf_target_spec *target, const char *name);
/* Such as "sm_75 sm_86". */
const char *target_names(const smf_build_spec *spec);
/* With a line for each. */
const char *joined(const smf_strings *texts);

#endif

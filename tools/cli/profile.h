/* A profile, and the options that stand in for one or override it. */
#ifndef SMF_CLI_PROFILE_H
#define SMF_CLI_PROFILE_H

#include "cli/cli.h"

/* clang-format off */
#define CLI_PROFILE_OPTIONS                                                                                  \
    {.name = "model", .value = "FILE", .help = "a Hugging Face config.json, or its folder"},                 \
    {.name = "target", .value = "LIST", .help = "targets or devices, such as sm_86,l4; or current, or cpu"}, \
    {.name = "dtype", .value = "TYPE", .choices = "f32|f16|bf16|fp8", .help = "the operations' type"},   \
    {.name = "text-only", .help = "the model will be given no images"},                                      \
    {.name = "trust-model-type", .help = "the model's own code computes what its model_type does"}
/* clang-format on */

/* The profile in the operand, if any, with CLI_PROFILE_OPTIONS applied. */
smf_status cli_load_config(const cli_call *call, smf_config **config, smf_error *error);
/* Its plan. */
smf_status cli_load_plan(const cli_call *call, smf_plan **plan, smf_error *error);

#endif

/* A toy engine bound to a simulated card or the CPU, with good arguments for a test to spoil. */
#ifndef SMF_TESTS_RUNTIME_FIXTURE_H
#define SMF_TESTS_RUNTIME_FIXTURE_H

#include "sim/control.h"
#include "support/support.h"
#include "support/toy_plan.h"

#include <smforge/smforge.h>

enum {
    BUFFER_BYTES = 1 << 16
};

typedef struct bound_toy {
    smf_context *context;
    const smf_op *gemm, *attention;
    char *memory;                      /* four buffers */
    smf_gemm_args gemm_args;           /* 3 rows */
    smf_attention_args attention_args; /* 5 tokens of 2 sequences; 4 pages of 8 each */
} bound_toy;

extern smf_error error;
extern smf_sim_control sim;
extern smf_driver *driver;

void start_simulator(const char *devices);
/* In the form of SMFORGE_SIM_FAIL. */
void fail_driver_calls(const char *failures);

/* Ordinal -1 is the CPU. */
smf_status try_binding(const smf_plan *plan, int ordinal, const smf_bind_options *options,
                       smf_context **context);
bound_toy bind_toy(const smf_plan *plan, int ordinal);
void unbind_toy(bound_toy *toy);

int64_t read_value(const bound_toy *toy, const void *address);
size_t launch_count(void);

#endif

/* What `smforge bench` measures, and what came of it. */
#ifndef SMF_BENCH_CASES_H
#define SMF_BENCH_CASES_H

#include "bench/work.h"
#include "internal/support.h"

#define BENCH_SECTIONS(X)                                                                                    \
    X(GEMM, "gemm")                                                                                          \
    X(PREFILL, "prefill")                                                                                    \
    X(DECODE, "decode")                                                                                      \
    X(MIXED, "mixed")     /* against its groups run apart */                                                 \
    X(BOUND, "bound")     /* against a tight length bound */                                                 \
    X(ROUTES, "routes")   /* attention variants that no other case takes */                                  \
    X(ROWS, "rows")       /* the row operations, against a copy */                                           \
    X(EXPERTS, "experts") /* grouped GEMM */                                                                 \
    X(RECURRENT, "recurrent")

#define BENCH_SECTION_ENUMERATOR(id, name) BENCH_##id,
typedef enum bench_section {
    BENCH_SECTIONS(BENCH_SECTION_ENUMERATOR) BENCH_SECTION_COUNT
} bench_section;

extern const char *const bench_section_names[BENCH_SECTION_COUNT];

enum {
    BENCH_DECODE_ROWS = 16
};

/* Whether the operation has quantised weights, or an fp8 cache. */
static inline bool bench_is_quantised(const smf_op_desc *op) {
    return op->weight_format || op->weight_dtype != op->input_dtype;
}

/* A recurrent layer's operations have the names that a model gives them, after a prefix that they share.
 * Returns that prefix's length, or -1 for any other operation. */
int bench_layer_prefix(const smf_op_desc *op);

typedef struct bench_case {
    bench_section section;
    const smf_op *op;
    const smf_op_desc *desc;
    bench_sizes sizes;
    const char *variant;

    bool has_run;
    const char *wrong;    /* NULL, or how its result failed the check */
    const char *baseline; /* what it was compared with, or NULL */
    double flops, bytes;
    /* These times are for one call, and are 0 where nothing was measured. */
    double seconds, baseline_seconds, other_engine_seconds;
    double
        dense_seconds; /* of the engine's operation of the same shape that is not quantised, or not grouped */
} bench_case;

typedef struct bench_cases {
    bench_case *items;
    size_t count;
} bench_cases;

typedef struct bench_choice {
    unsigned sections;   /* a bit for each bench_section */
    smf_strings ops;     /* names or globs; none for all */
    const int64_t *rows; /* of GEMM and row operations; none for the usual ones and one for every route */
    size_t row_count;
    int64_t page_size;
} bench_choice;

/* Sizes past the engine's limits shrink to them. */
smf_status bench_list_cases(const smf_context *context, bool is_gpu, const bench_choice *choice,
                            smf_arena *arena, bench_cases *cases, smf_error *error);

#endif

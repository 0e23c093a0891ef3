/* The variants of the row operations: for each kind, one kernel that moves 16 bytes at a time and one that
 * moves single values. */
#ifndef SMF_PLAN_ROWS_H
#define SMF_PLAN_ROWS_H

#include "plan/variant.h"

/* How a call divides among teams of threads; see kernels/rows/team.cuh. */
typedef struct smf_row_work {
    int64_t rows_per_token;
    int64_t chunks;             /* the fewest chunks in a row */
    smf_expression call_chunks; /* the chunks in a row if that depends on the call; else NULL */
} smf_row_work;

/* Describes kernels/KIND/KIND.cu. `chunk` is the number of values that a thread loads or stores at once. */
typedef struct smf_row_kernel {
    const char *recipe;
    const char *fp8_cache_recipe; /* of a kind that has a cache */
    bool reduces;                 /* one team takes a whole row */
    bool sums; /* its bits depend on which thread takes which values, so the recipe names the chunk */
    /* Optional: the values in a vector, for a kind whose bits must not depend on the input's type. */
    int vector_length;
    /* Optional: vectors can be used if their length divides this number, which is by default the width. */
    int64_t (*granule)(const smf_op_desc *op);
    /* Optional: by default each head of a token, or each token, is one row of the operation's width. */
    smf_row_work (*work)(const smf_op_desc *op, int64_t chunk, smf_arena *arena);
    /* Optional: what else sets the compiled code apart, as part of its name. */
    const char *(*flavour)(const smf_op_desc *op);
    /* Optional: a further part of its name, or NULL for the usual layout of its input. */
    const char *(*layout)(const smf_op_desc *op);
    /* The kernel's own defines, and its arguments after the three of its team. */
    void (*complete)(const smf_op_desc *op, int64_t chunk, smf_draft *draft);
} smf_row_kernel;

extern const smf_variant_table smf_row_variants;
/* One regime for every row count. */
size_t smf_row_regimes(const smf_target_spec *target, smf_regime list[SMF_MAX_REGIMES]);

/* The kernel arguments of a tensor with strides for its tokens and heads, and for its pages too. */
#define SMF_STRIDED(tensor) #tensor "; " #tensor "_token_stride; " #tensor "_head_stride; "
#define SMF_PAGED(cache) #cache "; " #cache "_page_stride; " #cache "_token_stride; " #cache "_head_stride; "

#endif

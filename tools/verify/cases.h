/* The calls that verify an operation, as data. They follow from the operation's plan alone. */
#ifndef SMF_VERIFY_CASES_H
#define SMF_VERIFY_CASES_H

#include "harness/names.h"
#include "internal/engines.h"
#include "verify/checks.h"
#include "verify/values.h"

typedef enum verify_layout {
    VERIFY_DENSE,
    VERIFY_PADDED,  /* strides with aligned gaps */
    VERIFY_AWKWARD, /* GEMM: y at an odd address and stride. Attention: caches with the heads outermost */
} verify_layout;

/* Row i holds token (first_token + i) % tokens, so that a few reference rows serve any number of rows. */
typedef struct verify_gemm_case {
    int64_t m;
    int64_t first_token, tokens;
    bool bias;
} verify_gemm_case;

/* How the tokens of a grouped GEMM choose their experts. */
typedef enum verify_choices {
    VERIFY_SPREAD,     /* any but the second, which stays empty; some twice, and some choices are padding */
    VERIFY_ONE_EXPERT, /* the last, in every choice */
} verify_choices;

typedef struct verify_grouped_case {
    verify_gemm_case gemm; /* its m counts tokens */
    verify_choices choices;
    bool input_weights;
    bool against_dense; /* some pairs are computed again by the dense GEMM */
    bool with_bad_id;   /* once more, with an id past the last expert */
} verify_grouped_case;

/* The new tokens of one batch entry: `count` positions of a sequence, from `first`. */
typedef struct verify_span {
    int64_t sequence, first, count;
} verify_span;

typedef struct verify_attention_case {
    const verify_span *spans;
    int64_t span_count;
    int64_t page_size;
    int64_t tokens, max_query_len, max_kv_len; /* each at least what the spans need */
    int64_t probe_step; /* if not 0, only a span's last token and each probe_step-th position are judged */
    bool without_lse;   /* and without the other optional operands */
} verify_attention_case;

/* Row i holds the same token as row first_token + i of any other call. */
typedef struct verify_rows_case {
    int64_t tokens, first_token;
    uint32_t options; /* as harness_call_lay_out takes them; with all of them, some rows are padding too */
    bool is_bare;     /* the call omits the options that the kind's other cases share */
} verify_rows_case;

enum {
    VERIFY_RECURRENT_SEQUENCES = 6
};

typedef enum verify_slot_fault {
    VERIFY_GOOD_SLOTS,
    VERIFY_SLOT_PAST_THE_POOL,
    VERIFY_SLOT_OF_ANOTHER,
} verify_slot_fault;

/* Whole sequences, which go through as many calls as their steps need. Every token is judged. */
typedef struct verify_recurrent_case {
    int64_t lengths[VERIFY_RECURRENT_SEQUENCES];
    int64_t first_step, step; /* the tokens that each gives the first call, and later ones if that differs */
    bool moves;               /* each call writes a state to another slot than it reads */
    bool is_bare;             /* without the optional operands */
    verify_slot_fault fault;  /* which must be reported, and harm no other sequence */
} verify_recurrent_case;

typedef struct verify_case {
    size_t shape;
    const char *variant;     /* the route to force; NULL for ordinary dispatch */
    verify_check bits_check; /* the check that comparisons with earlier calls count towards */
    verify_values values;
    verify_layout layout;
    bool all_sms;       /* else the runtime is told of few, so that persistent kernels loop */
    bool sample_blocks; /* the simulator runs only the first, the last and seeded blocks */
    bool again;         /* once more, in another order of warps and with other garbage in the workspace */
    bool again_narrow;  /* once more, with the operation's own output type */
    bool in_place;      /* wherever an output may replace its input, and has that one's type */
    bool on_simulator;  /* the GPU's bits are compared with the simulator's on this call */
    union {
        verify_gemm_case gemm;
        verify_grouped_case grouped;
        verify_attention_case attention;
        verify_rows_case rows;
        verify_recurrent_case recurrent;
    };
} verify_case;

typedef struct verify_shape {
    smf_op_desc desc;
    bool is_real;              /* judged on a sample, as it may be huge */
    const smf_op_plan *lender; /* the operation whose routes it takes; NULL for the one that is verified */
} verify_shape;

/* What a machine can afford: multiply-adds for an operation's large calls, and bytes for one call. */
typedef struct verify_budget {
    double products;
    double bytes;
    bool can_sample;
    int sm_count;
} verify_budget;

typedef struct verify_cases {
    smf_arena *arena;
    const smf_target_plan *target;
    const smf_op_plan *op;
    smf_compute_capability runs_on;
    verify_budget budget;
    smf_arena *target_arena;
    smf_strings *done; /* in target_arena: edge cases that earlier operations ran on the same kernels */

    verify_shape *shapes;
    size_t shape_count;
    verify_case *items;
    size_t count;
    smf_strings left_out; /* what was over the budget */
} verify_cases;

/* Distinct positive sizes, ascending. */
enum {
    VERIFY_MAX_SIZES = 192
};
typedef struct verify_sizes {
    int64_t at[VERIFY_MAX_SIZES];
    size_t count;
} verify_sizes;

/* Ignores a size outside 1..limit. */
void verify_sizes_add(verify_sizes *sizes, int64_t size, int64_t limit);
/* Adds size - step, size and size + step. */
void verify_sizes_add_around(verify_sizes *sizes, int64_t size, int64_t step, int64_t limit);
/* Returns one of a route's lists of boundaries, or the fallback if that list is empty. */
verify_sizes verify_sizes_of(const int64_t boundaries[SMF_MAX_BOUNDARIES], int64_t fallback);
static inline int64_t verify_sizes_last(const verify_sizes *sizes) {
    return sizes->at[sizes->count - 1];
}
/* Returns each number that route and launch conditions compare with `variable`, and both its neighbours. */
verify_sizes verify_condition_sizes(const smf_op_plan *op, const char *variable, int64_t limit);
/* Returns the first and last row count of every route, and the sizes in conditions on `variable`. */
verify_sizes verify_route_rows(const smf_op_plan *op, const char *variable);

/* Whether this is the first route of its variant. Later ones launch the same kernels. */
bool verify_leads_variant(const smf_op_plan *op, size_t route);
/* Returns the index of the shape, and adds the shape if it is new. */
size_t verify_cases_shape(verify_cases *cases, const smf_op_desc *desc, bool is_real);
void verify_cases_add(verify_cases *cases, const verify_case *item);
/* Notes that route boundaries from this row count on are too costly to cross, even in a narrowed shape. */
void verify_cases_leave_out_rows(verify_cases *cases, int64_t rows);

/* Each kind lists its calls: gemm/cases.c for GEMM, and rows/cases.c for every row operation. */
void verify_gemm_list_cases(verify_cases *cases);
void verify_grouped_list_cases(verify_cases *cases);
void verify_rows_list_cases(verify_cases *cases);
void verify_recurrent_list_cases(verify_cases *cases);

/* Row operations are tested on this many distinct tokens: a prime, so that no block size repeats them. */
enum {
    VERIFY_ROW_TOKENS = 7
};

#endif

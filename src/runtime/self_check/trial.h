/* A trial is one call of one route, made on the GPU and on the CPU from the same image in memory. It follows
 * the kind's tables, so a new kind needs a line here only for an operand that holds indices. */
#ifndef SMF_RUNTIME_SELF_CHECK_TRIAL_H
#define SMF_RUNTIME_SELF_CHECK_TRIAL_H

#include "runtime/call.h"

enum {
    SMF_TRIAL_SEQUENCES = 4,
    SMF_TRIAL_GAP_BYTES = 256,  /* at least, after each tensor */
    SMF_TRIAL_UNWRITTEN = 0xFF, /* fills outputs, gaps and the workspace; a NaN in every type */
};

typedef enum smf_trial_batch {
    SMF_TRIAL_TILES,   /* a whole tile of rows and part of the next; prefill beside decode */
    SMF_TRIAL_FEW,     /* a few rows */
    SMF_TRIAL_DECODE,  /* one token for each sequence */
    SMF_TRIAL_PREFILL, /* several tiles of one sequence */
} smf_trial_batch;

typedef struct smf_trial_form {
    smf_trial_batch batch;
    int page_size;
    bool is_bare;        /* it leaves out the optional operands */
    bool is_in_f32;      /* of its results, where a call can ask for that; never with is_bare */
    bool is_on_one_sm;   /* so that persistent kernels loop */
    bool is_for_experts; /* it keeps many experts, with tiny matrices */
    bool is_spare;       /* it is made only if it launches a kernel that the forms before it did not */
} smf_trial_form;

typedef struct smf_trial_tensor {
    const smf_operand *operand;
    const smf_number_format *format;
    int64_t count, width; /* values in all, which are 0 if the call leaves it out, and in the last axis */
    size_t offset;        /* in the image */
    bool is_written;
} smf_trial_tensor;

typedef struct smf_trial {
    const smf_trial_form *form;
    smf_op_plan plan; /* the operation, narrowed, with the one route */
    smf_context gpu;  /* the context that is being bound, as this call sees it */
    smf_op op;

    smf_any_args args; /* without addresses */
    int64_t rows, sequences, pages;
    int32_t new_tokens[SMF_TRIAL_SEQUENCES], lengths[SMF_TRIAL_SEQUENCES];

    /* The image holds the inputs and then the written tensors. On the device the workspace follows it. */
    smf_trial_tensor tensors[SMF_MAX_OPERANDS];
    size_t written_offset, image_bytes, workspace_bytes;
    unsigned launched; /* a bit for each of the route's launches that the call makes */
} smf_trial;

static inline void *smf_trial_member(smf_any_args *args, const smf_member *member) {
    return (char *)args + member->offset;
}

/* Well-mixed bits, by MurmurHash3's finaliser. */
static inline uint64_t smf_trial_draw(uint64_t stream, uint64_t index) {
    uint64_t bits = (stream + 1) * 0x9E3779B97F4A7C15 + index;
    bits = (bits ^ bits >> 33) * 0xFF51AFD7ED558CCD;
    bits = (bits ^ bits >> 33) * 0xC4CEB9FE1A85EC53;
    return bits ^ bits >> 33;
}

/* A permutation of the indices below count, since the factor is a prime above every size. */
static inline int64_t smf_trial_scatter(int64_t index, int64_t shift, int64_t count) {
    return (index * 16777259 + shift) % count;
}

/* layout.c */
/* Narrows the operation, binds it, and lays out the call. Leaves `launched` 0 if the route does not take such
 * a call. The trial must not move afterwards. */
smf_status smf_trial_lay_out(smf_trial *trial, const smf_context *context, const smf_op_plan *op,
                             const smf_route *route, smf_arena *arena, smf_error *error);

/* inputs.c */
/* Fills the image, but for packed weights. */
void smf_trial_fill(const smf_trial *trial, char *image);

/* indices.c */
/* Fills an operand that holds indices. Returns false, and leaves zeros, for one that it does not know. */
bool smf_trial_fill_indices(const smf_trial *trial, const smf_trial_tensor *tensor, void *to);

/* weights.c */
/* Makes up a checkpoint, and packs it for each side. Both operations must be in a context of the CPU. */
smf_status smf_trial_pack(const smf_op *const ops[2], char *const packed[2], smf_error *error);

/* run.c */
/* What all trials of a context share. Each buffer has room for the largest. */
typedef struct smf_trial_bed {
    smf_cpu *cpu;
    CUstream stream;
    CUdeviceptr memory;
    char *image, *results;
} smf_trial_bed;

/* Fails with SMF_ERROR_UNSUPPORTED if the GPU's results are wrong. */
smf_status smf_trial_run(const smf_trial *trial, const smf_trial_bed *bed, smf_error *error);

/* compare.c */
/* Takes the written part of each side's image. Fails with SMF_ERROR_UNSUPPORTED if they do not agree. */
smf_status smf_trial_compare(const smf_trial *trial, const char *found, const char *expected,
                             smf_error *error);

#endif

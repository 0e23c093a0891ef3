/* A trial's values. They have so few bits that every type holds them, products and their sums are exact in
 * any order, and no choice of experts or keys is close. */
#include "runtime/self_check/trial.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    RUN = 16, /* values from one draw, each one of as many */
    LARGEST_SCALE_BLOCK = 128,
    MAGNITUDES = 4,
    LOGIT_LEVELS = 128,
    SHARP_ROW_PERIOD = 3,
    SHARP_FACTOR = 16,
};

/* RUN values, each in the bytes of a tensor's format. */
typedef struct palette {
    size_t value_bytes;
    char bytes[RUN * sizeof(float)];
} palette;

static const float signed_values[RUN] = {0.25F,  0.5F,  0.75F,  1,  1.25F,  1.5F,  1.75F,  2,
                                         -0.25F, -0.5F, -0.75F, -1, -1.25F, -1.5F, -1.75F, -2};
static const float powers_of_two[RUN] = {0.5F, 1, 2, 0.5F, 1, 2, 0.5F, 1, 2, 0.5F, 1, 2, 0.5F, 1, 2, 1};
static const float signs[RUN] = {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 0, 0};

static palette palette_of(const smf_number_format *format, const float values[RUN], float factor) {
    palette made = {.value_bytes = (size_t)format->bits / 8};
    float scaled[RUN];
    for (int i = 0; i < RUN; i++)
        scaled[i] = values[i] * factor;
    format->from_f32(made.bytes, scaled, RUN);
    return made;
}

SMF_INLINE void copy_drawn(const palette *from, size_t value_bytes, uint64_t bits, int64_t count, char *to) {
    for (int64_t i = 0; i < count; i++, bits /= RUN, to += value_bytes)
        memcpy(to, from->bytes + bits % RUN * value_bytes, value_bytes);
}

/* Fills up to RUN values, from the index `first` on. */
static void fill_run(const palette *from, uint64_t bits, int64_t first, int64_t end, char *tensor) {
    char *to = tensor + (size_t)first * from->value_bytes;
    int64_t count = smf_min(end - first, RUN);
    switch (from->value_bytes) {
    case 1: copy_drawn(from, 1, bits, count, to); break;
    case 2: copy_drawn(from, 2, bits, count, to); break;
    default: copy_drawn(from, 4, bits, count, to);
    }
}

static void fill_from(const smf_trial_tensor *tensor, const float values[RUN], float factor, char *to) {
    palette from = palette_of(tensor->format, values, factor);
    for (int64_t first = 0; first < tensor->count; first += RUN)
        fill_run(&from, smf_trial_draw(tensor->operand->pointer.offset, (uint64_t)first), first,
                 tensor->count, to);
}

/* A GPU may quantise a GEMM's x where the CPU does not, so that must lose nothing. Every value is 1.5 times a
 * power of two, as the largest fp4 is. That power varies by row and by block, so that a wrong scale shows,
 * but int8 holds only one magnitude in a row exactly. */
static void fill_activations(const smf_op_desc *op, const smf_trial_tensor *tensor, char *to) {
    palette palettes[MAGNITUDES];
    for (int i = 0; i < MAGNITUDES; i++)
        palettes[i] = palette_of(tensor->format, signs, 1.5F * (float)(1 << i));
    for (int64_t start = 0; start < tensor->count; start += tensor->width) {
        uint64_t row = (uint64_t)(start / tensor->width);
        for (int64_t column = 0; column < tensor->width; column += RUN) {
            uint64_t bits = smf_trial_draw(row, (uint64_t)column), magnitude = smf_trial_draw(0, row) % 2;
            if (op->weight_format != SMF_WEIGHTS_INT8)
                magnitude += smf_trial_draw(row, ~(uint64_t)(column / LARGEST_SCALE_BLOCK)) % 2 +
                             smf_trial_draw(bits, 0) % 2;
            fill_run(&palettes[magnitude], bits, start + column, start + tensor->width, to);
        }
    }
}

/* Ranks the experts from the best, 0, on. The groups' best come first and their second best follow in the
 * same order, so one group's sum is never near another's. */
static int64_t rank_of(const smf_op_desc *op, int64_t token, int64_t expert) {
    int64_t size = op->experts / op->groups, group = expert / size;
    int64_t shift = (int64_t)(smf_trial_draw((uint64_t)token, (uint64_t)group) >> 32);
    return smf_trial_scatter(expert % size, shift, size) * op->groups +
           smf_trial_scatter(group, token, op->groups);
}

static void fill_logits(const smf_op_desc *op, const smf_trial_tensor *tensor, char *to) {
    for (int64_t i = 0; i < tensor->count; i++) {
        float logit =
            2 - (float)smf_min(rank_of(op, i / op->experts, i % op->experts), LOGIT_LEVELS - 1) / 16;
        tensor->format->from_f32(to + smf_bytes_of(tensor->format, i), &logit, 1);
    }
}

/* Its steps outweigh any difference of logits. */
static void fill_choice_bias(const smf_op_desc *op, float *to) {
    for (int64_t expert = 0; expert < op->experts; expert++)
        to[expert] = 16 * (float)(op->experts - rank_of(op, 1, expert));
}

/* Keeps the scores of attention near 1, where every key counts. */
static float query_factor(const smf_op_desc *op) {
    double exponent = -round(log2(op->scale * sqrt(op->head_dim)));
    return (float)exp2(fmin(fmax(exponent, -8), 4));
}

/* Some rows get scores so far apart that a later key moves the softmax's reference, and the output is
 * rescaled. None does under a soft cap, where a card's approximate tanh would show. */
static void fill_queries(const smf_op_desc *op, const smf_trial_tensor *tensor, char *to) {
    fill_from(tensor, signed_values, query_factor(op), to);
    if ((op->kind != SMF_OP_ATTENTION && op->kind != SMF_OP_LATENT_ATTENTION) || op->softcap != 0)
        return;
    palette sharp = palette_of(tensor->format, signed_values, SHARP_FACTOR * query_factor(op));
    for (int64_t start = tensor->width; start < tensor->count; start += SHARP_ROW_PERIOD * tensor->width)
        for (int64_t first = start; first < start + tensor->width; first += RUN)
            fill_run(&sharp, smf_trial_draw(0, (uint64_t)first), first, start + tensor->width, to);
}

static bool is_scale(const char *name) {
    const char *last = strrchr(name, '_');
    return (last && strcmp(last, "_scale") == 0) || strcmp(name, "input_weights") == 0;
}

static void fill_values(const smf_trial *trial, const smf_trial_tensor *tensor, char *to) {
    const smf_op_desc *op = &trial->plan.desc;
    const char *name = tensor->operand->pointer.name;
    bool is_first = tensor == trial->tensors;
    if (is_first && op->k)
        fill_activations(op, tensor, to);
    else if (is_first && op->kind == SMF_OP_ROUTING)
        fill_logits(op, tensor, to);
    else if (op->kind == SMF_OP_ROUTING && strcmp(name, "bias") == 0)
        fill_choice_bias(op, (float *)to);
    else if (is_first && op->scale != 0 && op->head_dim)
        fill_queries(op, tensor, to);
    else if (strcmp(name, "a_log") == 0) /* a state then lasts for many tokens */
        fill_from(tensor, powers_of_two, -2, to);
    else
        fill_from(tensor, is_scale(name) ? powers_of_two : signed_values, 1, to);
}

void smf_trial_fill(const smf_trial *trial, char *image) {
    memset(image, SMF_TRIAL_UNWRITTEN, trial->image_bytes);
    for (const smf_trial_tensor *tensor = trial->tensors; tensor < trial->tensors + trial->op.shapes.count;
         tensor++) {
        if (tensor->count == 0 || (tensor->operand->role != SMF_READ && tensor->operand->role != SMF_UPDATED))
            continue;
        if (tensor->format->encoding == SMF_ENCODING_INTEGER)
            smf_trial_fill_indices(trial, tensor, image + tensor->offset);
        else if (tensor->format->from_f32)
            fill_values(trial, tensor, image + tensor->offset);
    }
}

/* Valid values for the operands that hold indices. Kinds that give such an operand one name share its
 * meaning.
 */
#include "runtime/self_check/trial.h"

#include "base/arithmetic.h"

enum {
    SPAN_TOKENS = 40,
    TAKEN_CHOICES = 2, /* of a grouped GEMM's token; the others are skipped, and cost nothing */
};

/* A row of a ragged batch. */
typedef struct token_place {
    int64_t index, new_tokens, past; /* among its sequence's new tokens, and the positions before those */
} token_place;

static token_place place_of(const smf_trial *trial, int64_t token) {
    int64_t sequence = 0;
    while (token >= trial->new_tokens[sequence])
        token -= trial->new_tokens[sequence++];
    return (token_place){token, trial->new_tokens[sequence],
                         trial->lengths[sequence] - trial->new_tokens[sequence]};
}

static int64_t count_named(const smf_trial *trial, const char *name) {
    return *(const int64_t *)((const char *)&trial->args +
                              smf_size_named(trial->op.kind, name)->member.offset);
}

static int64_t query_start(const smf_trial *trial, int64_t sequence) {
    int64_t start = 0;
    while (sequence > 0)
        start += trial->new_tokens[--sequence];
    return start;
}

static int64_t kv_length(const smf_trial *trial, int64_t sequence) {
    return trial->lengths[sequence];
}

static int64_t page(const smf_trial *trial, int64_t entry) {
    return (int64_t)(smf_trial_draw(0, (uint64_t)entry) % (uint64_t)trial->pages);
}

/* A span starts at each sequence's second new token. */
static int64_t span_end(const smf_trial *trial, int64_t token) {
    token_place place = place_of(trial, token);
    int64_t end = smf_min(place.new_tokens, SPAN_TOKENS);
    return place.index > 0 && place.index < end ? place.past + end : 0;
}

/* Up to three quarters of the positions that the token could see, evenly spread. */
static int64_t chosen_key(const smf_trial *trial, int64_t entry) {
    int64_t top_k = trial->plan.desc.top_k, choice = entry % top_k;
    token_place place = place_of(trial, entry / top_k);
    int64_t seen = place.past + place.index + 1, count = smf_min(top_k, seen - seen / 4);
    return choice < count ? (choice + 1) * seen / count - 1 : -1;
}

/* The third sequence starts from zeros. */
static int64_t read_slot(const smf_trial *trial, int64_t sequence) {
    (void)trial;
    return sequence == 2 ? -1 : SMF_TRIAL_SEQUENCES - sequence;
}

/* The second sequence leaves its old state alone. */
static int64_t write_slot(const smf_trial *trial, int64_t sequence) {
    (void)trial;
    return sequence == 1 ? 0 : SMF_TRIAL_SEQUENCES - sequence;
}

static int64_t cache_slot(const smf_trial *trial, int64_t token) {
    return smf_trial_scatter(token, 1, trial->pages * trial->form->page_size);
}

static int64_t position(const smf_trial *trial, int64_t token) {
    return smf_trial_scatter(token, 1, count_named(trial, "table_rows"));
}

/* Every token takes the last expert, whose rows then fill a tile, unless the trial is about sorting them. */
static int64_t expert(const smf_trial *trial, int64_t pair) {
    const smf_op_desc *op = &trial->plan.desc;
    int64_t token = pair / op->top_k, choice = (pair + token) % op->top_k;
    int64_t drawn = (int64_t)(smf_trial_draw(0, (uint64_t)token) >> 32);
    if (op->experts == 0) /* combining asks only whether a choice is skipped */
        return choice == TAKEN_CHOICES ? -1 : 0;
    if (trial->form->is_for_experts)
        return choice < op->experts ? smf_trial_scatter(choice, drawn, op->experts) : -1;
    if (choice >= smf_min(TAKEN_CHOICES, op->experts))
        return -1;
    bool takes_last = choice == 0 && (op->top_k > 1 || token % 16 != 1);
    return takes_last || op->experts == 1 ? op->experts - 1 : drawn % (op->experts - 1);
}

static const struct {
    const char *operand;
    int64_t (*value_at)(const smf_trial *trial, int64_t index);
} rules[] = {
    {"query_starts", query_start}, {"kv_lengths", kv_length}, {"block_table", page},
    {"span_ends", span_end},       {"indices", chosen_key},   {"read_slots", read_slot},
    {"write_slots", write_slot},   {"slots", cache_slot},     {"positions", position},
    {"expert_ids", expert},
};

bool smf_trial_fill_indices(const smf_trial *trial, const smf_trial_tensor *tensor, void *to) {
    for (size_t rule = 0; rule < SMF_COUNT_OF(rules); rule++) {
        if (strcmp(rules[rule].operand, tensor->operand->pointer.name) != 0)
            continue;
        for (int64_t i = 0; i < tensor->count; i++) {
            int64_t value = rules[rule].value_at(trial, i);
            if (tensor->format->number == SMF_FORMAT_INT64)
                ((int64_t *)to)[i] = value;
            else
                ((int32_t *)to)[i] = (int32_t)value;
        }
        return true;
    }
    memset(to, 0, (size_t)smf_bytes_of(tensor->format, tensor->count));
    return false;
}

/* A family's dimensions, as a config gives them. */
#include "config/model/families.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    int64_t min, max;
} ranges[SMF_DIM_COUNT] = {
    [SMF_DIM_HIDDEN] = {1, SMF_LIMIT_WIDTH},
    [SMF_DIM_HEADS] = {1, SMF_LIMIT_HEADS},
    [SMF_DIM_KV_HEADS] = {1, SMF_LIMIT_HEADS},
    [SMF_DIM_HEAD_DIM] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_MLP_WIDTH] = {1, SMF_LIMIT_WIDTH},
    [SMF_DIM_VOCABULARY] = {1, SMF_LIMIT_WIDTH},
    [SMF_DIM_LAYERS] = {1, SMF_LIMIT_LAYERS},
    [SMF_DIM_CONTEXT] = {1, INT32_MAX},
    [SMF_DIM_WINDOW] = {0, INT32_MAX},
    [SMF_DIM_RULE_LAYERS] = {0, INT32_MAX},
    [SMF_DIM_EXPERTS] = {0, SMF_LIMIT_EXPERTS},
    [SMF_DIM_EXPERT_WIDTH] = {1, SMF_LIMIT_WIDTH},
    [SMF_DIM_TOP_K] = {1, SMF_LIMIT_EXPERTS},
    [SMF_DIM_EXPERT_INPUT] = {1, SMF_LIMIT_WIDTH},
    [SMF_DIM_SHARED_WIDTH] = {0, SMF_LIMIT_WIDTH},
    [SMF_DIM_SHARED_EXPERTS] = {0, SMF_LIMIT_EXPERTS},
    [SMF_DIM_DENSE_LAYERS] = {0, INT32_MAX},
    [SMF_DIM_GROUPS] = {1, SMF_LIMIT_EXPERTS},
    [SMF_DIM_TOP_GROUPS] = {1, SMF_LIMIT_EXPERTS},
    [SMF_DIM_Q_RANK] = {1, SMF_LIMIT_WIDTH},
    [SMF_DIM_KV_RANK] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_NOPE] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_ROPE] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_LATENT_VALUE] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_INDEX_HEADS] = {1, SMF_LIMIT_HEADS},
    [SMF_DIM_INDEX_HEAD_DIM] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_INDEX_TOP_K] = {1, INT32_MAX},
    [SMF_DIM_STATE_HEADS] = {1, SMF_LIMIT_HEADS},
    [SMF_DIM_STATE_KEY_HEADS] = {1, SMF_LIMIT_HEADS},
    [SMF_DIM_STATE_KEY_DIM] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_STATE_VALUE_DIM] = {1, SMF_LIMIT_HEAD_DIM},
    [SMF_DIM_TAPS] = {1, INT32_MAX},
};

/* Which of two names for one size counts in transformers differs from family to family. */
static void refuse_other_values(smf_model_reader *in, const char *keys, int64_t value) {
    const smf_node *first = smf_model_find(in, in->config, keys);
    for (char key[64]; smf_next_word(&keys, key, sizeof key);) {
        const smf_node *node = smf_model_find(in, in->config, key);
        if (node && node->kind != SMF_NODE_NULL && smf_model_integer(in, key, 0, INT32_MAX, 0) != value)
            SMF_MODEL_FAIL(in, node->key_at,
                           "the key '%s' repeats '%s' from line %d with another value; keep one", key,
                           first->key, first->key_at.line);
    }
}

int64_t smf_model_dimension(smf_model_reader *in, smf_dimension which) {
    const char *keys = in->family->keys[which];
    int64_t usual = in->family->defaults[which];
    if (!keys)
        return usual;
    int64_t value = smf_model_integer(in, keys, ranges[which].min, ranges[which].max, usual);
    /* A model may well give the length that it was trained on beside the longest that it takes. */
    if (which != SMF_DIM_CONTEXT)
        refuse_other_values(in, keys, value);
    return value;
}

smf_location smf_model_place_of(smf_model_reader *in, smf_dimension which) {
    const char *keys = in->family->keys[which];
    const smf_node *node = keys ? smf_model_find(in, in->config, keys) : NULL;
    return node ? node->at : in->config->at;
}

/* transformers leaves defaults out of a nested config, but never out of a whole file: there a missing size is
 * more likely a mistake. */
int64_t smf_model_main_dimension(smf_model_reader *in, smf_dimension which) {
    const char *keys = in->family->keys[which];
    int64_t value = smf_model_dimension(in, which);
    if (!keys || (which == SMF_DIM_MLP_WIDTH && in->family->defaults[which] == 0))
        return value;
    int length = (int)strcspn(keys, " ");
    bool is_left_out = !smf_model_find(in, in->config, keys) && in->config == in->root;
    if (value == 0 || (is_left_out && (which == SMF_DIM_HIDDEN || which == SMF_DIM_HEADS)))
        SMF_MODEL_FAIL(in, smf_model_place_of(in, which), "the model gives no %.*s; add it", length, keys);
    else if (is_left_out && which != SMF_DIM_TOP_K)
        smf_strings_add(&in->model->warnings, in->arena,
                        "the model gives no %.*s, so its family's default of %" PRId64 " is used; add it",
                        length, keys, value);
    return value;
}

/* A model's norms, rotary embedding and activation. */
#include "base/arithmetic.h"
#include "config/limits.h"
#include "config/model/families.h"
#include "target/spelling.h"

enum {
    LAYER_NORM = 1 << 0,
    PLUS_ONE = 1 << 1,
    INTERLEAVED = 1 << 2,
    GELU_IS_TANH = 1 << 3,        /* the first Gemma configs say gelu, and mean its approximation */
    ROTARY_DIM_KEY = 1 << 4,      /* rotary_dim gives the size, not a share */
    ROTARY_PCT_KEY = 1 << 5,      /* rotary_pct gives the share */
    ROTARY_DIM_OR_SHARE = 1 << 6, /* rotary_dim gives the size where no share is given */
    QK_NORM_IS_USUAL = 1 << 7,    /* its switch is on by default */
};

/* A key is "" where the family's code reads none. */
typedef struct style_traits {
    const char *epsilon_key;
    double epsilon;
    const char *function_key;
    smf_activation_function function;
    unsigned traits;
    double rotary_share; /* of a head; 0 for no rotary embedding */
    smf_qk_norm qk_norm;
    const char *qk_norm_switch; /* NULL, or the key that turns it on */
} style_traits;

#define SILU SMF_ACTIVATION_SILU
#define GELU SMF_ACTIVATION_GELU
#define TANH SMF_ACTIVATION_GELU_TANH
#define RELU SMF_ACTIVATION_RELU
#define SQR SMF_ACTIVATION_RELU2

/* clang-format off */
static const style_traits styles[] = {
    [SMF_LIKE_LLAMA]      = {"rms_norm_eps",       1e-6,      "hidden_act",          SILU, 0,                                        1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_LLAMA4]     = {"rms_norm_eps",       1e-5,      "hidden_act",          SILU, INTERLEAVED | QK_NORM_IS_USUAL,           1,    SMF_QK_NORM_EACH_HEAD,   "use_qk_norm"},
    [SMF_LIKE_MIXTRAL]    = {"rms_norm_eps",       1e-5,      "hidden_act",          SILU, 0,                                        1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_QWEN3]      = {"rms_norm_eps",       1e-6,      "hidden_act",          SILU, 0,                                        1,    SMF_QK_NORM_EACH_HEAD,   NULL},
    [SMF_LIKE_QWEN3_NEXT] = {"rms_norm_eps",       1e-6,      "hidden_act",          SILU, PLUS_ONE,                                 0.25, SMF_QK_NORM_EACH_HEAD,   NULL},
    [SMF_LIKE_MINIMAX]    = {"rms_norm_eps",       1e-6,      "hidden_act",          SILU, ROTARY_DIM_OR_SHARE,                      1,    SMF_QK_NORM_WHOLE,       NULL},
    [SMF_LIKE_GEMMA]      = {"rms_norm_eps",       1e-6,      "hidden_act",          TANH, PLUS_ONE | GELU_IS_TANH,                  1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_GEMMA2]     = {"rms_norm_eps",       1e-6,      "hidden_activation",   TANH, PLUS_ONE,                                 1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_GEMMA3]     = {"rms_norm_eps",       1e-6,      "hidden_activation",   TANH, PLUS_ONE,                                 1,    SMF_QK_NORM_EACH_HEAD,   NULL},
    [SMF_LIKE_GEMMA4]     = {"rms_norm_eps",       1e-6,      "hidden_activation",   TANH, 0,                                        1,    SMF_QK_NORM_EACH_HEAD,   NULL},
    [SMF_LIKE_OLMO]       = {"",                   1e-5,      "hidden_act",          SILU, LAYER_NORM,                               1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_OLMO2]      = {"rms_norm_eps",       1e-5,      "hidden_act",          SILU, 0,                                        1,    SMF_QK_NORM_WHOLE,       NULL},
    [SMF_LIKE_PHI]        = {"layer_norm_eps",     1e-5,      "hidden_act",          TANH, LAYER_NORM,                               0.5,  SMF_QK_NORM_EACH_HEAD,   "qk_layernorm"},
    [SMF_LIKE_PHIMOE]     = {"rms_norm_eps",       1e-5,      "hidden_act",          SILU, LAYER_NORM,                               1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_GLM]        = {"rms_norm_eps",       1.5625e-7, "hidden_act",          SILU, INTERLEAVED,                              0.5,  SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_GLM_MOE]    = {"rms_norm_eps",       1e-5,      "hidden_act",          SILU, 0,                                        0.5,  SMF_QK_NORM_EACH_HEAD,   "use_qk_norm"},
    [SMF_LIKE_GLM_LATENT] = {"rms_norm_eps",       1e-5,      "hidden_act",          SILU, 0,                                        0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_LATENT]     = {"rms_norm_eps",       1e-6,      "hidden_act",          SILU, 0,                                        0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_NEMOTRON]   = {"layer_norm_epsilon", 1e-5,      "mlp_hidden_act",      SQR,  0,                                        0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_COHERE]     = {"layer_norm_eps",     1e-5,      "hidden_act",          SILU, LAYER_NORM | INTERLEAVED,                 1,    SMF_QK_NORM_OWN_WEIGHTS, "use_qk_norm"},
    [SMF_LIKE_STABLELM]   = {"layer_norm_eps",     1e-5,      "hidden_act",          SILU, LAYER_NORM,                               0.25, SMF_QK_NORM_OWN_WEIGHTS, "qk_layernorm"},
    [SMF_LIKE_STARCODER2] = {"norm_epsilon",       1e-5,      "hidden_act",          TANH, LAYER_NORM,                               1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_GPT2]       = {"layer_norm_epsilon", 1e-5,      "activation_function", TANH, LAYER_NORM,                               0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_GPTJ]       = {"layer_norm_epsilon", 1e-5,      "activation_function", TANH, LAYER_NORM | INTERLEAVED | ROTARY_DIM_KEY, 1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_NEOX]       = {"layer_norm_eps",     1e-5,      "hidden_act",          GELU, LAYER_NORM | ROTARY_PCT_KEY,              0.25, SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_OPT]        = {"",                   1e-5,      "activation_function", RELU, LAYER_NORM,                               0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_FALCON]     = {"layer_norm_epsilon", 1e-5,      "activation",          GELU, LAYER_NORM,                               1,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_MPT]        = {"layer_norm_epsilon", 1e-5,      "",                    GELU, LAYER_NORM,                               0,    SMF_QK_NORM_WHOLE,       "attn_config.qk_ln"},
    [SMF_LIKE_BLOOM]      = {"layer_norm_epsilon", 1e-5,      "",                    TANH, LAYER_NORM,                               0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_BERT]       = {"layer_norm_eps",     1e-12,     "hidden_act",          GELU, LAYER_NORM,                               0,    SMF_QK_NORM_NONE,        NULL},
    [SMF_LIKE_MODERNBERT] = {"norm_eps",           1e-5,      "hidden_activation",   GELU, LAYER_NORM,                               1,    SMF_QK_NORM_NONE,        NULL},
};
/* clang-format on */

/* As transformers names them. */
static const char *const function_names[] = {
    [SMF_ACTIVATION_SILU] = "silu swish",
    [SMF_ACTIVATION_GELU] = "gelu gelu_python",
    [SMF_ACTIVATION_GELU_TANH] = "gelu_pytorch_tanh gelu_new gelu_fast gelu_accurate gelu_python_tanh",
    [SMF_ACTIVATION_RELU] = "relu",
    [SMF_ACTIVATION_RELU2] = "relu2",
};

static void read_function(smf_model_reader *in, const style_traits *style) {
    smf_model_rows *rows = &in->model->rows;
    const char *name = smf_model_text(in, style->function_key, "");
    rows->function = style->function;
    rows->has_function = !*name;
    for (size_t i = 0; i < SMF_COUNT_OF(function_names); i++) {
        if (smf_lists_word(function_names[i], name)) {
            rows->function = (smf_activation_function)i;
            rows->has_function = true;
        }
    }
    if ((style->traits & GELU_IS_TANH) && rows->function == GELU)
        rows->function = TANH;
    if (!rows->has_function)
        smf_strings_add(&in->model->warnings, in->arena,
                        "no kernel computes the model's activation, '%s', so the engine has no operation for "
                        "it; apply it yourself",
                        smf_shown(name).text);
}

#define NESTED_SHARE_KEYS "rope_scaling.partial_rotary_factor rope_parameters.partial_rotary_factor"

static int64_t read_rotary_dim(smf_model_reader *in, const style_traits *style) {
    const char *share_keys = style->traits & ROTARY_PCT_KEY ? NESTED_SHARE_KEYS
                                 " rotary_pct partial_rotary_factor"
                                                            : NESTED_SHARE_KEYS " partial_rotary_factor";
    bool is_switched_off = (in->family->traits & SMF_FAMILY_ROTARY_SWITCH) &&
                           !smf_lists_word("rope", smf_model_text(in, "position_embedding_type", ""));
    if (style->rotary_share == 0 || is_switched_off)
        return 0;
    int64_t head_dim = in->model->head_dim, size = 0;
    if (style->traits & ROTARY_DIM_KEY)
        size = smf_model_integer(in, "rotary_dim", 2, SMF_LIMIT_HEAD_DIM, 64);
    else if ((style->traits & ROTARY_DIM_OR_SHARE) && !smf_model_find(in, in->config, share_keys))
        size = smf_model_integer(in, "rotary_dim", 2, SMF_LIMIT_HEAD_DIM, 0);
    else
        size = (int64_t)(smf_model_positive(in, share_keys, style->rotary_share) * (double)head_dim);
    size = size > 0 ? size : head_dim;
    if (size <= head_dim && size % 2 == 0)
        return size;
    smf_strings_add(&in->model->warnings, in->arena,
                    "the model's rotary embedding would turn %lld of a head's %lld values, so the engine has "
                    "no operation for it; correct the config, or apply it yourself",
                    (long long)size, (long long)head_dim);
    return 0;
}

void smf_model_read_rows(smf_model_reader *in) {
    const style_traits *style = &styles[in->family->rows];
    double epsilon = smf_model_positive(in, style->epsilon_key, 0);
    bool has_qk_norm =
        !style->qk_norm_switch || smf_model_bool(in, style->qk_norm_switch, style->traits & QK_NORM_IS_USUAL);
    in->model->rows = (smf_model_rows){
        .norm = style->traits & LAYER_NORM ? SMF_NORM_LAYER : SMF_NORM_RMS,
        .epsilon = epsilon > 0 ? epsilon : style->epsilon,
        .weight_plus_one = style->traits & PLUS_ONE,
        .qk_norm = has_qk_norm ? style->qk_norm : SMF_QK_NORM_NONE,
        .rotary_dim = read_rotary_dim(in, style),
        .interleaved = style->traits & INTERLEAVED,
    };
    read_function(in, style);
}

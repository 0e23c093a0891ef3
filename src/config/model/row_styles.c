/* A model's norms, rotary embedding and activation. */
#include "base/arithmetic.h"
#include "config/limits.h"
#include "config/model/families.h"
#include "target/spelling.h"

enum {
    LAYER_NORM = 1 << 0,
    PLUS_ONE = 1 << 1,
    INTERLEAVED = 1 << 2,
    FIXED_FUNCTION = 1 << 3, /* transformers ignores the config's */
    ROTARY_DIM_KEY = 1 << 4, /* rotary_dim gives the size, not a share */
};

typedef struct style_traits {
    unsigned traits;
    double epsilon;
    smf_activation_function function;
    double rotary_share; /* of a head; 0 for no rotary embedding */
    smf_qk_norm qk_norm;
    const char *qk_norm_switch; /* NULL, or the key that turns it on */
} style_traits;

#define SILU SMF_ACTIVATION_SILU
#define GELU SMF_ACTIVATION_GELU
#define TANH SMF_ACTIVATION_GELU_TANH

/* clang-format off */
static const style_traits styles[] = {
    [SMF_LIKE_LLAMA]      = {0, 1e-6, SILU, 1, SMF_QK_NORM_NONE, NULL},
    [SMF_LIKE_MIXTRAL]    = {0,                           1e-5,  SILU, 1,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_QWEN3]      = {0,                           1e-6,  SILU, 1,    SMF_QK_NORM_EACH_HEAD,  NULL},
    [SMF_LIKE_GEMMA]      = {PLUS_ONE | FIXED_FUNCTION,   1e-6,  TANH, 1,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_GEMMA2]     = {PLUS_ONE,                    1e-6,  TANH, 1,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_GEMMA3]     = {PLUS_ONE,                    1e-6,  TANH, 1,    SMF_QK_NORM_EACH_HEAD,  NULL},
    [SMF_LIKE_OLMO]       = {LAYER_NORM,                  1e-5,  SILU, 1,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_OLMO2]      = {0,                           1e-5,  SILU, 1,    SMF_QK_NORM_WHOLE,      NULL},
    [SMF_LIKE_PHI]        = {LAYER_NORM,                  1e-5,  TANH, 0.5,  SMF_QK_NORM_EACH_HEAD,  "qk_layernorm"},
    [SMF_LIKE_COHERE]     = {LAYER_NORM | INTERLEAVED,    1e-5,  SILU, 1,    SMF_QK_NORM_OWN_WEIGHTS, "use_qk_norm"},
    [SMF_LIKE_STABLELM]   = {LAYER_NORM,                  1e-5,  SILU, 0.25, SMF_QK_NORM_OWN_WEIGHTS, "qk_layernorm"},
    [SMF_LIKE_STARCODER2] = {LAYER_NORM,                  1e-5,  TANH, 1,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_GPT2]       = {LAYER_NORM,                  1e-5,  TANH, 0,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_GPTJ]       = {LAYER_NORM | INTERLEAVED | ROTARY_DIM_KEY, 1e-5, TANH, 1, SMF_QK_NORM_NONE, NULL},
    [SMF_LIKE_NEOX]       = {LAYER_NORM,                  1e-5,  GELU, 0.25, SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_OPT]        = {LAYER_NORM,                  1e-5,  SMF_ACTIVATION_RELU, 0, SMF_QK_NORM_NONE, NULL},
    [SMF_LIKE_FALCON]     = {LAYER_NORM,                  1e-5,  GELU, 1,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_MPT]        = {LAYER_NORM | FIXED_FUNCTION, 1e-5,  GELU, 0,    SMF_QK_NORM_WHOLE,      "attn_config.qk_ln"},
    [SMF_LIKE_BLOOM]      = {LAYER_NORM | FIXED_FUNCTION, 1e-5,  TANH, 0,    SMF_QK_NORM_NONE,       NULL},
    [SMF_LIKE_BERT]       = {LAYER_NORM,                  1e-12, GELU, 0,    SMF_QK_NORM_NONE,       NULL},
};
/* clang-format on */

/* As transformers names them. */
static const char *const function_names[] = {
    [SMF_ACTIVATION_SILU] = "silu swish",
    [SMF_ACTIVATION_GELU] = "gelu gelu_python",
    [SMF_ACTIVATION_GELU_TANH] = "gelu_pytorch_tanh gelu_new gelu_fast gelu_accurate gelu_python_tanh",
    [SMF_ACTIVATION_RELU] = "relu",
};

static void read_function(smf_model_reader *in, const style_traits *style) {
    smf_model_rows *rows = &in->model->rows;
    const char *name =
        style->traits & FIXED_FUNCTION
            ? ""
            : smf_model_text(in, "hidden_activation hidden_act activation_function activation", "");
    rows->function = style->function;
    rows->has_function = !*name;
    for (size_t i = 0; i < SMF_COUNT_OF(function_names); i++) {
        if (smf_lists_word(function_names[i], name)) {
            rows->function = (smf_activation_function)i;
            rows->has_function = true;
        }
    }
    if (!rows->has_function)
        smf_strings_add(&in->model->warnings, in->arena,
                        "no kernel computes the model's activation, '%s', so the engine has no operation for "
                        "it; apply it yourself",
                        smf_shown(name).text);
}

static int64_t read_rotary_dim(smf_model_reader *in, const style_traits *style) {
    static const char share_keys[] = "rope_parameters.partial_rotary_factor partial_rotary_factor rotary_pct";
    if (style->rotary_share == 0 || smf_model_bool(in, "alibi", false))
        return 0;
    int64_t head_dim = in->model->head_dim, size = 0;
    if (style->traits & ROTARY_DIM_KEY)
        size = smf_model_integer(in, "rotary_dim", 2, SMF_LIMIT_HEAD_DIM, 64);
    else
        size = (int64_t)(smf_model_positive(in, share_keys, style->rotary_share) * (double)head_dim);
    size = size > 0 ? size : head_dim;
    if (size <= head_dim && size % 2 == 0)
        return size;
    smf_strings_add(&in->model->warnings, in->arena,
                    "the model's rotary embedding would turn %lld of a head's %lld values, so the engine has "
                    "no operation for it; add one under ops:",
                    (long long)size, (long long)head_dim);
    return 0;
}

void smf_model_read_rows(smf_model_reader *in, smf_row_style like) {
    const style_traits *style = &styles[like];
    double epsilon = smf_model_positive(in, "rms_norm_eps layer_norm_eps layer_norm_epsilon norm_epsilon", 0);
    bool has_qk_norm = !style->qk_norm_switch || smf_model_bool(in, style->qk_norm_switch, false);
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

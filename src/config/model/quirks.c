/* What single families do, beyond what their rows of the table can say. */
#include "config/model/families.h"

#include "base/text.h"
#include "target/spelling.h"

#include <math.h>
#include <string.h>

void smf_model_needs_alibi(smf_model_reader *in) {
    smf_model_lacks(in, "ALiBi position biases");
    in->model->rows.rotary_dim = 0;
}

void smf_adjust_gpt_oss(smf_model_reader *in) {
    smf_model_rows *rows = &in->model->rows;
    in->model->has_sinks = true;
    rows->has_function = true;
    rows->function = SMF_ACTIVATION_SWIGLU_OAI;
    rows->limit = smf_model_positive(in, "swiglu_limit", 7);
    if (smf_model_positive(in, "swiglu_alpha", 1.702) != 1.702)
        smf_model_lacks(in, "a SwiGLU with another swiglu_alpha than 1.702");
}

void smf_adjust_gemma(smf_model_reader *in) {
    in->model->non_causal |= smf_model_bool(in, "use_bidirectional_attention", false);
}

static void adjust_scaled_gemma(smf_model_reader *in, double default_softcap) {
    smf_adjust_gemma(in);
    double scalar = smf_model_positive(in, "query_pre_attn_scalar", 256);
    in->model->scale = scalar > 0 ? 1 / sqrt(scalar) : 0;
    in->model->softcap = smf_model_positive(in, "attn_logit_softcapping", default_softcap);
}

void smf_adjust_gemma2(smf_model_reader *in) {
    adjust_scaled_gemma(in, 50);
    /* transformers' attention back ends disagree on that mask. */
    if (in->model->window > 0 && in->config == in->root &&
        smf_model_bool(in, "use_bidirectional_attention", false))
        smf_model_lacks(in, "a causal window in bidirectional layers (use_bidirectional_attention)");
}

void smf_adjust_gemma3(smf_model_reader *in) {
    adjust_scaled_gemma(in, 0);
    if (smf_model_bool(in, "use_bidirectional_attention", false))
        in->model->window /= 2;
}

void smf_adjust_granite(smf_model_reader *in) {
    in->model->scale = smf_model_positive(in, "attention_multiplier", 1);
}

/* Without experts, its MLP is the shared one. */
void smf_adjust_hybrid_granite(smf_model_reader *in) {
    smf_adjust_granite(in);
    if (in->model->experts.routing.experts == 0)
        in->model->mlp_width = smf_model_dimension(in, SMF_DIM_SHARED_WIDTH);
}

void smf_adjust_hybrid_qwen(smf_model_reader *in) {
    in->model->has_output_gate = smf_model_bool(in, "attn_output_gate", true);
    if (!smf_lists_word("silu swish", smf_model_text(in, "output_gate_type", "silu")))
        smf_model_lacks(in, "another gate than SiLU in its recurrent layers (output_gate_type)");
}

static void refuse_cross_attention(smf_model_reader *in) {
    if (smf_model_bool(in, "add_cross_attention", false))
        smf_model_lacks(in, "cross-attention layers (add_cross_attention)");
}

/* The key of SantaCoder's own code, which transformers ignores. */
static void read_head_type(smf_model_reader *in) {
    const char *type = smf_model_text(in, "attention_head_type", "");
    if (strcmp(type, "multiquery") == 0)
        in->model->kv_heads = 1;
    else if (*type && strcmp(type, "multihead") != 0)
        SMF_MODEL_FAIL(in, smf_model_find(in, in->config, "attention_head_type")->at,
                       "attention_head_type must be multihead or multiquery, not '%s'; describe other "
                       "attention under ops: in a profile",
                       smf_shown(type).text);
}

void smf_adjust_gpt2(smf_model_reader *in) {
    refuse_cross_attention(in);
    read_head_type(in);
    if (!smf_model_bool(in, "scale_attn_weights", true))
        in->model->scale = 1;
    if (smf_model_bool(in, "scale_attn_by_inverse_layer_idx", false))
        smf_model_lacks(in, "another attention scale in each layer (scale_attn_by_inverse_layer_idx)");
}

void smf_adjust_bigcode(smf_model_reader *in) {
    smf_adjust_gpt2(in);
    if (smf_model_bool(in, "multi_query", true))
        in->model->kv_heads = 1;
}

void smf_adjust_falcon(smf_model_reader *in) {
    if (!smf_model_bool(in, "new_decoder_architecture", false))
        in->model->kv_heads = smf_model_bool(in, "multi_query", true) ? 1 : in->model->heads;
    if (smf_model_bool(in, "alibi", false))
        smf_model_needs_alibi(in);
}

/* Its authors' later code has these switches. transformers ignores them, and so gives no shapes to follow. */
static void refuse_mpt_extensions(smf_model_reader *in) {
    if (smf_model_bool(in, "attn_config.rope", false))
        smf_model_lacks(in, "MPT's own rotary embedding (attn_config.rope)");
    if (smf_model_integer(in, "attn_config.sliding_window_size", -1, INT32_MAX, -1) > 0)
        smf_model_lacks(in, "MPT's own sliding window (attn_config.sliding_window_size)");
    if (!smf_lists_word("mptmlp te_ln_mlp", smf_model_text(in, "ffn_config.ffn_type", "mptmlp")))
        smf_model_lacks(in, "another kind of MLP (ffn_config.ffn_type)");
    if (strstr(smf_model_text(in, "norm_type", ""), "rms"))
        smf_model_lacks(in, "MPT's own RMS norm (norm_type)");
}

void smf_adjust_mpt(smf_model_reader *in) {
    smf_model *model = in->model;
    refuse_mpt_extensions(in);
    double ratio = smf_model_positive(in, "expansion_ratio", 4);
    if (ratio > 0)
        model->mlp_width = (int64_t)(ratio * (double)model->hidden);
    model->scale = smf_model_positive(in, "attn_config.softmax_scale", 0);
    const char *attention = smf_model_text(in, "attn_config.attn_type", "");
    if (strcmp(attention, "multiquery_attention") == 0)
        model->kv_heads = 1;
    else if (strcmp(attention, "grouped_query_attention") == 0)
        model->kv_heads = smf_model_integer(in, "attn_config.kv_n_heads", 1, SMF_LIMIT_HEADS, model->heads);
    if (smf_model_bool(in, "attn_config.alibi", true))
        smf_model_needs_alibi(in);
    if (smf_model_bool(in, "attn_config.prefix_lm", false))
        smf_model_lacks(in, "attention in both directions over a prefix (prefix_lm)");
}

void smf_adjust_opt(smf_model_reader *in) {
    int64_t width = smf_model_integer(in, "word_embed_proj_dim", 1, SMF_LIMIT_WIDTH, 0);
    if (width > 0)
        in->model->embedding_width = width;
}

void smf_adjust_bert(smf_model_reader *in) {
    refuse_cross_attention(in);
    in->model->non_causal = !smf_model_bool(in, "is_decoder", false);
    in->model->is_encoder = in->model->non_causal;
    if (in->model->is_encoder)
        in->model->vocabulary = 0;
}

void smf_adjust_modernbert(smf_model_reader *in) {
    in->model->non_causal = true;
    in->model->is_encoder = true;
    in->model->vocabulary = 0;
    if (in->model->window > 0)
        in->model->window = smf_model_integer(in, "sliding_window", 1, INT32_MAX, in->model->window / 2);
}

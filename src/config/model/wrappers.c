/* Multimodal models, which wrap a language model and may change its mask. */
#include "base/arithmetic.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <string.h>

typedef enum wrapper_mask {
    UNCHANGED,
    LOCAL_IMAGE_SPANS, /* the tokens of one image see each other in sliding layers, if the config says so */
    IMAGE_SPANS,       /* they do in all layers */
    PREFIX,            /* so do all tokens of the prompt, with or without an image */
} wrapper_mask;

typedef struct wrapper {
    const char *types;
    const char *text_type; /* of a text_config that gives none */
    wrapper_mask mask;
} wrapper;

static const wrapper wrappers[] = {
    {"llava llava_next llava_next_video video_llava vipllava idefics3 smolvlm", "llama", UNCHANGED},
    {"llava_onevision internvl got_ocr2 fast_vlm qwen2_audio", "qwen2", UNCHANGED},
    {"lighton_ocr qwen3_asr", "qwen3", UNCHANGED},
    {"mistral3 idefics2", "mistral", UNCHANGED},
    {"aya_vision cohere2_vision", "cohere2", UNCHANGED},
    {"granite_speech", "granite", UNCHANGED},
    {"kimi_k25", "deepseek_v3", UNCHANGED},
    {"gemma4", "gemma4_text", LOCAL_IMAGE_SPANS},
    {"gemma3 shieldgemma2", "gemma3_text", IMAGE_SPANS},
    {"paligemma colpali", "gemma", PREFIX},
};

static const wrapper *wrapper_of_type(const char *type) {
    for (size_t i = 0; i < SMF_COUNT_OF(wrappers); i++)
        if (smf_lists_word(wrappers[i].types, type))
            return &wrappers[i];
    return NULL;
}

static const wrapper *wrapper_of_class(const char *name) {
    char type[SMF_TYPE_SIZE];
    for (size_t i = 0; i < SMF_COUNT_OF(wrappers); i++)
        if (smf_type_of_class(name, wrappers[i].types, type))
            return &wrappers[i];
    return NULL;
}

bool smf_is_wrapper_class(const char *name) {
    return wrapper_of_class(name) != NULL;
}

const char *smf_wrapped_type(const char *outer_type) {
    const wrapper *outer = wrapper_of_type(outer_type);
    return outer && !smf_family_find(outer_type) ? outer->text_type : outer_type;
}

/* Checkpoints for text alone drop the vision tower, or save the language model's class. */
static bool takes_images(smf_model_reader *in, const char *class_name) {
    const smf_node *tower = smf_model_find(in, in->root, "vision_config");
    bool is_text_class = strstr(class_name, "ForCausalLM") || strstr(class_name, "TextModel");
    return tower && tower->kind != SMF_NODE_NULL && !is_text_class;
}

static void read_spans(smf_model_reader *in, wrapper_mask mask, const char *class_name) {
    smf_model *model = in->model;
    if (mask == PREFIX) {
        model->span_parts = SMF_PART_FULL | SMF_PART_LOCAL;
        /* transformers sets use_bidirectional_attention for the prefix's sake, and masks the rest itself. */
        model->non_causal = false;
    } else if (mask != UNCHANGED && takes_images(in, class_name) && !model->non_causal) {
        model->spans_are_images = true;
        if (mask == IMAGE_SPANS)
            model->span_parts = SMF_PART_FULL | SMF_PART_LOCAL;
        else if (strcmp(smf_model_text(in, "use_bidirectional_attention", ""), "vision") == 0)
            model->span_parts = SMF_PART_LOCAL;
    }
}

static void read_retrieval_head(smf_model_reader *in) {
    smf_model_reader outer = *in;
    outer.config = in->root;
    in->model->retrieval_width = smf_model_integer(&outer, "embedding_dim", 1, SMF_LIMIT_WIDTH, 128);
    in->status = outer.status;
}

void smf_model_read_wrapper(smf_model_reader *in, const char *outer_type) {
    const char *class_name = smf_model_class(in, in->root);
    const wrapper *by_type = wrapper_of_type(outer_type), *by_class = wrapper_of_class(class_name);
    wrapper_mask mask = smf_max(by_type ? by_type->mask : UNCHANGED, by_class ? by_class->mask : UNCHANGED);
    read_spans(in, mask, class_name);
    if (strcmp(outer_type, "colpali") == 0)
        read_retrieval_head(in);
    if (!by_type && *outer_type && !smf_family_find(outer_type))
        smf_model_doubt(
            in, SMF_ANSWER_TRUST_MODEL_TYPE, false,
            "only the %s language model inside '%s' is planned, and smforge does not know whether "
            "that changes its mask, layers or default sizes; if it does not, set trust_model_type: true "
            "(--trust-model-type)",
            in->model->type, smf_shown(outer_type).text);
}

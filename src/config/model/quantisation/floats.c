/* The float formats that transformers itself reads: fp8, fbgemm_fp8, mxfp4 and mxfp8. */
#include "config/model/quantisation/scheme.h"

#include <string.h>

/* An entry is a suffix, or an expression from the start to a dot. Most have no operator but their dots. */
static void ignore(smf_scheme *scheme, const char *key, smf_pattern entry) {
    bool is_marked = strncmp(entry.text, "re:", 3) == 0;
    entry.text += is_marked ? 3 : 0;
    entry.match = is_marked                               ? SMF_MATCH_REGEX
                  : strpbrk(entry.text, "\\^$*+?()[]{}|") ? SMF_MATCH_REGEX_PATH
                                                          : SMF_MATCH_PATH;
    smf_patterns_add(&scheme->matcher, &scheme->ignored, key, entry);
}

static void read_ignored(smf_scheme *scheme) {
    static const char *const keys[] = {"modules_to_not_convert", "ignored_layers"};
    for (size_t i = 0; i < 2; i++)
        smf_setting_each(scheme, smf_setting(scheme, scheme->settings, keys[i]), (smf_module_format){0},
                         ignore);
}

static void use_for_linear_layers(smf_scheme *scheme, smf_module_format format) {
    smf_scheme_use(scheme, format);
    scheme->usual[SMF_ROLE_OUTSIDE] = format;
    scheme->skips_conv1d = true;
    read_ignored(scheme);
}

void smf_scheme_read_fp8(smf_scheme *scheme) {
    const smf_node *settings = scheme->settings, *block = smf_setting(scheme, settings, "weight_block_size");
    smf_setting_choice(scheme, settings, "fmt", "e4m3, float8_e4m3fn", 0);
    bool is_static = smf_setting_choice(scheme, settings, "activation_scheme", "dynamic, static", 0) == 1;
    bool is_ue8m0 = smf_setting_choice(scheme, settings, "scale_fmt", "float, ue8m0", 0) == 1;
    smf_module_format format =
        smf_format_for(SMF_WEIGHTS_FP8, is_static ? SMF_ACTIVATIONS_STATIC : SMF_ACTIVATIONS_TOKEN);
    if (block) {
        smf_setting_expect_block(scheme, block, 128, 128);
        format = smf_format_for(SMF_WEIGHTS_FP8_BLOCK, is_static  ? SMF_ACTIVATIONS_NONE
                                                       : is_ue8m0 ? SMF_ACTIVATIONS_BLOCK_UE8M0
                                                                  : SMF_ACTIVATIONS_BLOCK);
    }
    use_for_linear_layers(scheme, format);
    if (smf_setting_choice(scheme, scheme->matcher.in->config, "expert_dtype", "fp8, fp4", 0) == 1 ||
        smf_setting_choice(scheme, settings, "store_dtype", "fp8, mxfp4", 0) == 1)
        scheme->usual[SMF_ROLE_EXPERT] = smf_format_for(SMF_WEIGHTS_MXFP4, SMF_ACTIVATIONS_NONE);
}

/* FBGEMM bounds each row's scale by activation_scale_ub, which no kernel does, so x stays in 16 bits. */
void smf_scheme_read_fbgemm(smf_scheme *scheme) {
    use_for_linear_layers(scheme, smf_format_for(SMF_WEIGHTS_FP8, SMF_ACTIVATIONS_NONE));
}

void smf_scheme_read_mxfp8(smf_scheme *scheme) {
    const smf_node *block = smf_setting(scheme, scheme->settings, "weight_block_size");
    if (block)
        smf_setting_expect_block(scheme, block, 1, 32);
    bool is_dynamic =
        strcmp(smf_setting_text(scheme, scheme->settings, "activation_scheme", "dynamic"), "dynamic") == 0;
    use_for_linear_layers(
        scheme, smf_format_for(SMF_WEIGHTS_MXFP8, is_dynamic ? SMF_ACTIVATIONS_MXFP8 : SMF_ACTIVATIONS_NONE));
}

/* transformers and vLLM both read this method as being about the experts alone. */
void smf_scheme_read_mxfp4(smf_scheme *scheme) {
    scheme->usual[SMF_ROLE_EXPERT] = smf_format_for(SMF_WEIGHTS_MXFP4, SMF_ACTIVATIONS_NONE);
    read_ignored(scheme);
}

#include "base/op_kind.h"

#define NAME(name, value, text) [name] = (text),
static const char *const kind_names[SMF_OP_KIND_END] = {SMF_OP_KINDS(NAME)};
#undef NAME

const char *const smf_norm_type_names[] = {"rms", "layer", NULL};
const char *const smf_activation_function_names[] = {"silu", "gelu", "gelu_tanh", "relu", NULL};

static const char *name_among(const char *const *names, size_t count, size_t value) {
    return value < count && names[value] ? names[value] : "unknown";
}

const char *smf_op_kind_name(smf_op_kind kind) {
    return name_among(kind_names, SMF_OP_KIND_END, kind);
}

const char *smf_norm_type_name(smf_norm_type type) {
    return name_among(smf_norm_type_names, SMF_NORM_TYPE_END, type);
}

const char *smf_activation_function_name(smf_activation_function function) {
    return name_among(smf_activation_function_names, SMF_ACTIVATION_FUNCTION_END, function);
}

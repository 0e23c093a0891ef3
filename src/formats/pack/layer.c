/* Recognises a layer's tensors by their names, types and shapes. */
#include "formats/pack/layer.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum role {
    WEIGHT,
    SCALES,
    ZEROS,
    GLOBAL_SCALE,
    G_IDX,
    INPUT_SCALE,
    INPUT_DIVISOR,
    INPUT_ZERO,
    IGNORED,
    ROLE_COUNT
} role;

static const char *const role_names[ROLE_COUNT] = {
    [WEIGHT] = "weight weight_packed qweight blocks",
    [SCALES] = "weight_scale weight_scale_inv scales scale",
    [ZEROS] = "weight_zero_point qzeros",
    [GLOBAL_SCALE] = "weight_global_scale weight_scale_2",
    [G_IDX] = "g_idx weight_g_idx",
    [INPUT_SCALE] = "input_scale activation_scale",
    [INPUT_DIVISOR] = "input_global_scale",
    [INPUT_ZERO] = "input_zero_point",
    [IGNORED] = "bias weight_shape input_scale_ub output_scale q_scale k_scale v_scale",
};

/* NumPy holds bf16 in U16. */
static const char *const element_names[] = {
    [SMF_ELEMENT_F32] = "F32",      [SMF_ELEMENT_F16] = "F16",      [SMF_ELEMENT_BF16] = "BF16 U16",
    [SMF_ELEMENT_E4M3] = "F8_E4M3", [SMF_ELEMENT_E8M0] = "F8_E8M0", [SMF_ELEMENT_I8] = "I8",
    [SMF_ELEMENT_U8] = "U8",        [SMF_ELEMENT_I32] = "I32 U32",  [SMF_ELEMENT_I64] = "I64",
};

enum {
    BLOCK_SIZE = 128,
    SHAPE_TEXT_BYTES = 128,
    MOST_AXES = 8,
};

/* gpt-oss joins the last part with an underscore, as in down_proj_blocks. */
static const char *last_part(const smf_checkpoint_tensor *tensor) {
    const char *dot = strrchr(tensor->name, '.'), *part = dot ? dot + 1 : tensor->name;
    const char *joined = strstr(part, "_proj_");
    return joined ? joined + strlen("_proj_") : part;
}

static bool is_named(const smf_checkpoint_tensor *tensor, const char *names) {
    return smf_lists_word(names, last_part(tensor));
}

static bool has_type(const smf_checkpoint_tensor *tensor, smf_element element) {
    return smf_lists_word(element_names[element], tensor->type);
}

/* Returns -1 for a shape that no weight could have. */
static int64_t count_of(const smf_checkpoint_tensor *tensor) {
    int64_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 1 || !smf_checked_mul(count, tensor->shape[axis], &count))
            return -1;
    return count;
}

int64_t smf_tensor_bytes(const smf_checkpoint_tensor *tensor) {
    static const int sizes[] = {[SMF_ELEMENT_F32] = 4,  [SMF_ELEMENT_F16] = 2,  [SMF_ELEMENT_BF16] = 2,
                                [SMF_ELEMENT_E4M3] = 1, [SMF_ELEMENT_E8M0] = 1, [SMF_ELEMENT_I8] = 1,
                                [SMF_ELEMENT_U8] = 1,   [SMF_ELEMENT_I32] = 4,  [SMF_ELEMENT_I64] = 8};
    int64_t bytes = 0;
    for (smf_element element = SMF_ELEMENT_F32; element <= SMF_ELEMENT_I64; element++)
        if (has_type(tensor, element) &&
            smf_checked_mul(smf_max(count_of(tensor), 0), sizes[element], &bytes))
            return bytes;
    return 0;
}

/* Axes of size 1 do not count, and the axes after the first may be split further. */
static bool has_shape(const smf_checkpoint_tensor *tensor, int64_t rows, int64_t columns) {
    return count_of(tensor) == rows * columns && (rows == 1 || columns == 1 || tensor->shape[0] == rows);
}

static smf_status refuse_shape(const smf_layer *layer, const smf_checkpoint_tensor *tensor, int64_t rows,
                               int64_t columns, smf_error *error) {
    char buffer[SHAPE_TEXT_BYTES];
    smf_text shape = smf_text_over(buffer, sizeof buffer);
    for (size_t axis = 0; axis < tensor->rank; axis++)
        smf_text_append(&shape, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    return SMF_BAD_TENSOR(error, tensor,
                          "has the shape [%s], and must have [%" PRId64 ", %" PRId64
                          "] for %s weights with k = %" PRId64
                          " and a group_size of %d; check that the config is this checkpoint's",
                          buffer, rows, columns, smf_weight_format_names[layer->op->weight_format],
                          layer->op->k, layer->op->group_size);
}

static smf_status expect_shape(const smf_layer *layer, const smf_checkpoint_tensor *tensor, int64_t rows,
                               int64_t columns, smf_error *error) {
    return has_shape(tensor, rows, columns) ? SMF_OK : refuse_shape(layer, tensor, rows, columns, error);
}

static smf_status refuse_type(const smf_layer *layer, const smf_checkpoint_tensor *tensor, smf_error *error) {
    return SMF_BAD_TENSOR(error, tensor,
                          "is of type %s, which no %s checkpoint gives it; check that the config is this "
                          "checkpoint's, and that the layer is not one that it left unquantised",
                          tensor->type, smf_weight_format_names[layer->op->weight_format]);
}

static smf_status refuse_absence(const smf_layer *layer, const char *name, const char *why,
                                 smf_error *error) {
    const char *weight = layer->weights.tensor->name;
    return SMF_FAIL(error, SMF_ERROR_INPUT, "%.*s%s is missing, and %s; give all of the layer's tensors",
                    (int)(last_part(layer->weights.tensor) - weight), weight, name, why);
}

static bool have_one_module(const smf_checkpoint_tensor *a, const smf_checkpoint_tensor *b) {
    size_t length = (size_t)(last_part(a) - a->name), other = (size_t)(last_part(b) - b->name);
    return length == 0 || other == 0 || (length == other && strncmp(a->name, b->name, length) == 0);
}

static smf_status check_one_module(const smf_checkpoint_tensor *found[ROLE_COUNT], smf_error *error) {
    for (role its = SCALES; its < IGNORED; its++)
        if (found[its] && !have_one_module(found[its], found[WEIGHT]))
            return SMF_BAD_TENSOR(error, found[its],
                                  "and %s belong to different modules; give each layer's tensors apart",
                                  found[WEIGHT]->name);
    return SMF_OK;
}

static bool has_only_bytes_of(const smf_checkpoint_tensor *tensor, uint8_t value) {
    for (int64_t i = smf_tensor_bytes(tensor); i-- > 0;)
        if (((const uint8_t *)tensor->data)[i] != value)
            return false;
    return true;
}

static smf_status sort_tensors(const smf_checkpoint_layer *given,
                               const smf_checkpoint_tensor *found[ROLE_COUNT], smf_error *error) {
    for (size_t i = 0; i < given->count; i++) {
        const smf_checkpoint_tensor *tensor = given->tensors ? &given->tensors[i] : NULL;
        if (!tensor || !tensor->name || !tensor->type || !tensor->data || tensor->rank > MOST_AXES ||
            (tensor->rank > 0 && !tensor->shape))
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "tensor %zu of a layer needs a name, a type, data and a shape of at most %d axes",
                            i, MOST_AXES);
        role its = WEIGHT;
        while (its < ROLE_COUNT && !is_named(tensor, role_names[its]))
            its++;
        if (its == ROLE_COUNT)
            return SMF_BAD_TENSOR(error, tensor, "belongs to no scheme that smforge knows, and may change %s",
                                  "what the layer computes; use a checkpoint in another format");
        if (found[its] && its != IGNORED)
            return SMF_BAD_TENSOR(error, tensor, "and %s say the same thing; give each layer's tensors apart",
                                  found[its]->name);
        found[its] = tensor;
    }
    if (found[WEIGHT])
        return check_one_module(found, error);
    return SMF_FAIL(error, SMF_ERROR_INPUT, "the layer%s%s has no weight, weight_packed or qweight; add it",
                    given->count ? " of " : "", given->count ? given->tensors[0].name : "");
}

static int64_t words_for(const smf_layer *layer, int64_t count) {
    return smf_ceil_div(count * layer->layout.bits, 32);
}

/* Checkpoints hold signed integers in bytes, and add the midpoint to those in words. */
static bool flips_top_bit(const smf_layer *layer, const smf_checkpoint_tensor *tensor) {
    return has_type(tensor, SMF_ELEMENT_I32) ? layer->layout.bits == 8 : layer->layout.bits == 4;
}

/* AWQ packs along n, and GPTQ along k. */
static smf_status read_qweight(smf_layer *layer, smf_error *error) {
    const smf_checkpoint_tensor *tensor = layer->weights.tensor;
    int64_t k = layer->op->k, columns = tensor->rank == 2 ? tensor->shape[1] : 1;
    bool is_awq = layer->layout.bits == 4 && tensor->rank == 2 && tensor->shape[0] == k;
    SMF_TRY(
        expect_shape(layer, tensor, is_awq ? k : words_for(layer, k), smf_min(columns, layer->op->n), error));
    layer->weights.arrangement = is_awq ? SMF_AWQ_WORDS : SMF_WORDS_OF_K;
    layer->weights.pitch = 4 * columns;
    layer->rows = is_awq ? 8 * columns : columns;
    return SMF_OK;
}

static smf_status read_weights(smf_layer *layer, smf_error *error) {
    const smf_checkpoint_tensor *tensor = layer->weights.tensor;
    smf_weight_codes codes = layer->layout.codes;
    bool is_integer = smf_codes_are_integers(codes), is_words = has_type(tensor, SMF_ELEMENT_I32);
    bool fits = is_integer
                    ? is_words || has_type(tensor, SMF_ELEMENT_I8)
                    : has_type(tensor, SMF_ELEMENT_U8) ||
                          has_type(tensor, codes == SMF_CODES_E4M3 ? SMF_ELEMENT_E4M3 : SMF_ELEMENT_I8);
    if (!fits)
        return refuse_type(layer, tensor, error);
    layer->weights.flips_top_bit = is_integer && flips_top_bit(layer, tensor);
    if (is_words && is_named(tensor, "qweight"))
        return read_qweight(layer, error);
    int64_t k = layer->op->k;
    bool is_spread = codes == SMF_CODES_INT4 && !is_words;
    int64_t columns = is_words    ? words_for(layer, k)
                      : is_spread ? k
                                  : smf_ceil_div(k * layer->layout.bits, 8);
    layer->rows = tensor->rank > 1 ? smf_min(smf_max(tensor->shape[0], 1), layer->op->n) : 1;
    layer->weights.arrangement = is_spread ? SMF_ONE_A_BYTE : SMF_ALONG_ROWS;
    layer->weights.pitch = is_words ? 4 * columns : columns;
    return expect_shape(layer, tensor, layer->rows, columns, error);
}

static smf_status float_element(const smf_layer *layer, const smf_checkpoint_tensor *tensor, smf_element last,
                                smf_element *element, smf_error *error) {
    for (*element = SMF_ELEMENT_F32; *element <= last; ++*element)
        if (has_type(tensor, *element))
            return SMF_OK;
    return refuse_type(layer, tensor, error);
}

static smf_status read_scales(smf_layer *layer, const smf_checkpoint_tensor *tensor, smf_error *error) {
    smf_weight_format format = layer->op->weight_format;
    if (!tensor)
        return refuse_absence(layer,
                              smf_layer_is_transposed(layer)    ? "scales"
                              : format == SMF_WEIGHTS_FP8_BLOCK ? "weight_scale_inv"
                                                                : "weight_scale",
                              "quantised weights mean nothing without their scales", error);
    smf_stored_scales *scales = &layer->scales;
    *scales = (smf_stored_scales){tensor, .rows_per_scale = 1, .row_step = layer->groups, .group_step = 1};
    if (has_type(tensor, SMF_ELEMENT_U8) && smf_weight_traits_of(format)->group_size)
        scales->element = format == SMF_WEIGHTS_NVFP4 ? SMF_ELEMENT_E4M3 : SMF_ELEMENT_E8M0;
    else
        SMF_TRY(float_element(layer, tensor, SMF_ELEMENT_E8M0, &scales->element, error));
    if (layer->op->group_size == 0 && count_of(tensor) == 1) {
        scales->rows_per_scale = layer->rows;
        return SMF_OK;
    }
    if (smf_layer_is_transposed(layer)) {
        scales->row_step = 1;
        scales->group_step = layer->rows;
        return expect_shape(layer, tensor, layer->groups, layer->rows, error);
    }
    if (format == SMF_WEIGHTS_FP8_BLOCK && !has_shape(tensor, layer->rows, layer->groups))
        scales->rows_per_scale = BLOCK_SIZE;
    return expect_shape(layer, tensor, smf_ceil_div(layer->rows, scales->rows_per_scale), layer->groups,
                        error);
}

static smf_status read_zeros(smf_layer *layer, const smf_checkpoint_tensor *tensor, bool is_gptq_v2,
                             smf_error *error) {
    if (!tensor)
        return layer->op->zero_points
                   ? refuse_absence(layer, smf_layer_is_transposed(layer) ? "qzeros" : "weight_zero_point",
                                    "the weights are asymmetric", error)
                   : SMF_OK;
    smf_stored_codes *zeros = &layer->zeros;
    *zeros = (smf_stored_codes){tensor, SMF_ONE_A_BYTE, layer->groups, flips_top_bit(layer, tensor)};
    if (has_type(tensor, SMF_ELEMENT_I8) || has_type(tensor, SMF_ELEMENT_E4M3)) {
        zeros->pitch = layer->op->group_size == 0 && count_of(tensor) == 1 ? 0 : layer->groups;
        return zeros->pitch ? expect_shape(layer, tensor, layer->rows, layer->groups, error) : SMF_OK;
    }
    if (!has_type(tensor, SMF_ELEMENT_I32))
        return refuse_type(layer, tensor, error);
    int64_t words = words_for(layer, layer->rows);
    if (!smf_layer_is_transposed(layer)) {
        zeros->arrangement = SMF_STACKED_ROWS;
        zeros->pitch = 4 * layer->groups;
        return expect_shape(layer, tensor, words, layer->groups, error);
    }
    bool is_awq = layer->weights.arrangement == SMF_AWQ_WORDS;
    zeros->arrangement = is_awq ? SMF_AWQ_WORDS : SMF_WORDS_OF_N;
    zeros->pitch = 4 * words;
    layer->zero_offset = !is_awq && !is_gptq_v2;
    return expect_shape(layer, tensor, layer->groups, words, error);
}

static smf_status read_scalar(const smf_layer *layer, const smf_checkpoint_tensor *tensor, float *value,
                              smf_error *error) {
    smf_element element = SMF_ELEMENT_F32;
    SMF_TRY(float_element(layer, tensor, SMF_ELEMENT_BF16, &element, error));
    SMF_TRY(expect_shape(layer, tensor, 1, 1, error));
    smf_widen_elements(element, tensor->data, 0, 1, 1, value);
    if (isnormal(*value) && *value > 0)
        return SMF_OK;
    return SMF_BAD_TENSOR(error, tensor,
                          "is %g, and must be finite and above 0; the checkpoint is damaged, or "
                          "was not calibrated",
                          *value);
}

static smf_status read_global_scale(smf_layer *layer, const smf_checkpoint_tensor *global, smf_error *error) {
    layer->global_scale = 1;
    if (!global && layer->op->weight_format == SMF_WEIGHTS_NVFP4)
        return refuse_absence(
            layer, is_named(layer->weights.tensor, "weight") ? "weight_scale_2" : "weight_global_scale",
            "NVFP4 has a scale for the whole tensor", error);
    if (global) {
        SMF_TRY(read_scalar(layer, global, &layer->global_scale, error));
        layer->divides_by_global_scale = is_named(global, "weight_global_scale");
    }
    return SMF_OK;
}

/* compressed-tensors stores the reciprocal of NVFP4's. */
static smf_status read_input_scale(smf_layer *layer, const smf_checkpoint_tensor *scale,
                                   const smf_checkpoint_tensor *divisor, smf_error *error) {
    if (layer->op->activation_scales == SMF_ACTIVATIONS_STATIC)
        return scale ? read_scalar(layer, scale, &layer->input_scale, error)
                     : refuse_absence(layer, "input_scale", "the activations have static scales", error);
    if (!smf_uses_input_scale(layer->op))
        return SMF_OK;
    if (scale && divisor)
        return SMF_BAD_TENSOR(error, scale, "and %s say the same thing; give only the checkpoint's own",
                              divisor->name);
    if (!scale && !divisor)
        return refuse_absence(layer, layer->divides_by_global_scale ? "input_global_scale" : "input_scale",
                              "this target quantises x to NVFP4 by it", error);
    SMF_TRY(read_scalar(layer, scale ? scale : divisor, &layer->input_scale, error));
    layer->input_scale = scale ? layer->input_scale : 1 / layer->input_scale;
    return SMF_OK;
}

smf_status smf_layer_read(smf_layer *layer, const smf_checkpoint_layer *given, bool is_gptq_v2,
                          smf_error *error) {
    const smf_op_desc *op = layer->op;
    const smf_checkpoint_tensor *found[ROLE_COUNT] = {0};
    SMF_TRY(sort_tensors(given, found, error));
    layer->weights.tensor = found[WEIGHT];
    layer->groups = op->group_size ? smf_ceil_div(op->k, op->group_size) : 1;
    SMF_TRY(read_weights(layer, error));
    SMF_TRY(read_scales(layer, found[SCALES], error));
    SMF_TRY(read_zeros(layer, found[ZEROS], is_gptq_v2, error));
    SMF_TRY(read_global_scale(layer, found[GLOBAL_SCALE], error));
    SMF_TRY(read_input_scale(layer, found[INPUT_SCALE], found[INPUT_DIVISOR], error));
    if (op->activation_scales == SMF_ACTIVATIONS_STATIC && found[INPUT_ZERO] &&
        !has_only_bytes_of(found[INPUT_ZERO], 0))
        return SMF_BAD_TENSOR(error, found[INPUT_ZERO],
                              "is not 0, and static scales are symmetric; build %s without activation_scales",
                              op->name);
    /* Without act-order, some quantisers leave a g_idx that is empty or holds only -1. */
    bool is_unused = found[G_IDX] && !op->act_order && has_only_bytes_of(found[G_IDX], UINT8_MAX);
    layer->g_idx = is_unused ? NULL : found[G_IDX];
    if (!layer->g_idx)
        return op->act_order ? refuse_absence(layer, "g_idx", "the weights are in act-order", error) : SMF_OK;
    if (!has_type(layer->g_idx, SMF_ELEMENT_I32) && !has_type(layer->g_idx, SMF_ELEMENT_I64))
        return refuse_type(layer, layer->g_idx, error);
    return expect_shape(layer, layer->g_idx, 1, op->k, error);
}

static int64_t index_at(const void *data, bool is_wide, int64_t column) {
    int64_t wide = 0;
    int32_t narrow = 0;
    if (is_wide)
        memcpy(&wide, (const char *)data + column * 8, sizeof wide);
    else
        memcpy(&narrow, (const char *)data + column * 4, sizeof narrow);
    return is_wide ? wide : narrow;
}

/* `sizes` counts the columns that each group has so far. */
static smf_status sort_columns(const smf_layer *layer, int32_t *sizes, int32_t *order, smf_error *error) {
    const smf_checkpoint_tensor *tensor = layer->g_idx;
    int64_t k = layer->op->k, size = layer->op->group_size ? layer->op->group_size : k;
    bool is_wide = has_type(tensor, SMF_ELEMENT_I64);
    for (int64_t column = 0; column < k; column++) {
        int64_t group = index_at(tensor->data, is_wide, column);
        if (group < 0 || group >= layer->groups)
            return SMF_BAD_TENSOR(error, tensor,
                                  "holds %" PRId64 " at %" PRId64 ", and the groups are 0 to %" PRId64
                                  "; check the config's group_size, or fetch the checkpoint again",
                                  group, column, layer->groups - 1);
        int64_t place = group * size + sizes[group]++;
        if (sizes[group] > size || place >= k)
            return SMF_BAD_TENSOR(error, tensor,
                                  "gives group %" PRId64 " more than its share of the columns; "
                                  "check the config's group_size, or fetch the checkpoint again",
                                  group);
        if (order)
            order[place] = (int32_t)column;
        else if (place != column)
            return SMF_BAD_TENSOR(error, tensor,
                                  "scatters its groups along k, and %s has no act_order; set that, "
                                  "or desc_act in the config",
                                  layer->op->name);
    }
    return SMF_OK;
}

smf_status smf_layer_order(const smf_layer *layer, int32_t *order, smf_error *error) {
    if (!layer->g_idx)
        return SMF_OK;
    int32_t *sizes = calloc((size_t)layer->groups, sizeof *sizes);
    smf_status status = sizes ? sort_columns(layer, sizes, order, error) : SMF_FAIL_MEMORY(error);
    free(sizes);
    return status;
}

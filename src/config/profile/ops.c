/* Reading an operation: its name, and one kind with its fields. Type keys may stand at either level. */
#include "base/text.h"
#include "config/limits.h"
#include "config/profile/reader.h"
#include "ops/kind.h"
#include "target/spelling.h"

#include <string.h>

enum {
    LIST_BYTES = 512
};

static smf_status read_type(const smf_profile_reader *in, const smf_node *value) {
    smf_dtype *dtype = strcmp(value->key, "dtype") == 0          ? &in->op->input_dtype
                       : strcmp(value->key, "weight_dtype") == 0 ? &in->op->weight_dtype
                                                                 : &in->op->output_dtype;
    if (*dtype != SMF_DTYPE_DEFAULT)
        return SMF_FAIL_AT(in->error, value->key_at, "this operation's %s is given twice; keep one",
                           value->key);
    return smf_read_dtype(in, value, dtype);
}

static const smf_key type_keys[] = {
    {"dtype", read_type, "input_dtype precision"},
    {"weight_dtype", read_type, "cache_dtype kv_dtype kv_cache_dtype"},
    {"output_dtype", read_type, "out_dtype"},
    {0},
};

static smf_status read_choice(const smf_profile_reader *in, const smf_node *value, const char *const *names,
                              int64_t *choice) {
    const char *text = "";
    SMF_TRY(smf_node_text(value, &text, in->error));
    char buffer[LIST_BYTES];
    smf_text list = smf_text_over(buffer, sizeof buffer);
    for (*choice = 0; names[*choice]; ++*choice) {
        if (smf_same_name(text, names[*choice]))
            return SMF_OK;
        smf_text_append_item(&list, ", ", names[*choice]);
    }
    return SMF_FAIL_AT(in->error, value->at, "unknown %s '%s'; use one of %s", value->key,
                       smf_shown(text).text, buffer);
}

static smf_status read_real(const smf_profile_reader *in, const smf_node *value, const smf_field *field,
                            double *real) {
    SMF_TRY(smf_node_real(value, real, in->error));
    if (*real <= 0 && field->default_of)
        return SMF_FAIL_AT(in->error, value->at, "%s must be above 0; leave it out for %s", value->key,
                           field->default_text);
    return SMF_OK;
}

/* Reads `weight_format: bf16` as `weight_dtype: bf16`. Returns false for the name of a quantised format. */
static bool read_as_dtype(const smf_profile_reader *in, const smf_node *value, const smf_field *field) {
    smf_dtype dtype = SMF_DTYPE_DEFAULT, *own = (smf_dtype *)((char *)in->op + field->zero_is_dtype.offset);
    if (!field->zero_is_dtype.name || !value->text || smf_dtype_parse(value->text, &dtype, NULL) != SMF_OK ||
        smf_number_format_of(dtype)->scales != SMF_SCALES_NONE || (*own && *own != dtype))
        return false;
    *own = dtype;
    return true;
}

static smf_status read_field(const smf_profile_reader *in, const smf_node *value) {
    const smf_field *field = smf_kind_of(in->op->kind)->fields;
    while (strcmp(smf_field_key(field), value->key) != 0)
        field++;
    if ((value->kind == SMF_NODE_NULL && smf_field_takes_null(field)) || read_as_dtype(in, value, field))
        return SMF_OK;
    int64_t integer = 0;
    double real = 0;
    bool flag = false;
    switch (field->type) {
    case SMF_FIELD_INTEGER:
        SMF_TRY(smf_node_integer(value, field->min, field->max, &integer, in->error));
        break;
    case SMF_FIELD_CHOICE: SMF_TRY(read_choice(in, value, field->choices, &integer)); break;
    case SMF_FIELD_REAL: SMF_TRY(read_real(in, value, field, &real)); break;
    case SMF_FIELD_FLAG:
    case SMF_FIELD_NEGATED_FLAG:
        SMF_TRY(smf_node_bool(value, &flag, in->error));
        integer = flag == (field->type == SMF_FIELD_FLAG);
    }
    smf_field_set(field, in->op, field->type == SMF_FIELD_REAL ? real : (double)integer);
    return SMF_OK;
}

static smf_status read_fields(const smf_profile_reader *in, const smf_node *map, const smf_kind *kind) {
    const smf_node *rows = smf_node_find(map, kind->sizes[0].member.name);
    if (rows)
        return SMF_FAIL_AT(
            in->error, rows->key_at,
            "unknown key '%s' in %s: each call gives its own rows, up to tokens.max; remove it", rows->key,
            kind->name);
    smf_key keys[SMF_MAX_FIELDS + 1] = {0}, *key = keys;
    for (const smf_field *field = kind->fields; field->member.name; field++)
        if (!field->is_derived)
            *key++ = (smf_key){smf_field_key(field), read_field, field->mistaken_names};
    SMF_TRY(smf_read_keys(in, map, keys, type_keys));
    for (const smf_field *field = kind->fields; field->member.name; field++)
        if (field->is_required && !smf_node_find(map, smf_field_key(field)))
            return SMF_FAIL_AT(in->error, map->at, "%s needs '%s'; add it", kind->name, smf_field_key(field));
    return SMF_OK;
}

static smf_status read_kind(const smf_profile_reader *in, const smf_node *value) {
    if (in->op->kind != 0)
        return SMF_FAIL_AT(in->error, value->key_at,
                           "an operation is either %s or %s; start another one with '-'",
                           smf_op_kind_name(in->op->kind), value->key);
    in->op->kind = smf_kind_named(value->key);
    return read_fields(in, value, smf_kind_of(in->op->kind));
}

static smf_status read_name(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_text(value, &in->op->name, in->error);
}

static smf_status refuse_without_kind(const smf_profile_reader *in, const smf_node *item) {
    char buffer[LIST_BYTES];
    smf_text others = smf_text_over(buffer, sizeof buffer);
    for (smf_op_kind kind = SMF_OP_ATTENTION + 1; smf_kind_of(kind); kind++)
        smf_text_append_item(&others, smf_kind_of(kind + 1) ? ", " : " and ", smf_op_kind_name(kind));
    return SMF_FAIL_AT(
        in->error, item->at,
        "this operation needs gemm: {n, k} or attention: {heads, head_dim}; add one, or one of %s", buffer);
}

static smf_status read_op(const smf_profile_reader *outer, const smf_node *item) {
    smf_key keys[SMF_OP_KIND_END + 1] = {{"name", read_name, "id"}};
    for (smf_op_kind kind = SMF_OP_GEMM; smf_kind_of(kind); kind++)
        keys[kind] = (smf_key){smf_kind_of(kind)->name, read_kind, smf_kind_of(kind)->mistaken_names};
    smf_op_desc op = {.struct_size = sizeof op};
    smf_profile_reader in = *outer;
    in.op = &op;
    smf_node named = *item;
    named.key = "an operation";
    SMF_TRY(smf_read_keys(&in, &named, keys, type_keys));
    if (op.kind == 0)
        return refuse_without_kind(&in, item);
    return smf_locate(item->at, smf_config_add_op_at(in.config, &op, item->at, in.error), in.error);
}

smf_status smf_read_ops(const smf_profile_reader *in, const smf_node *list) {
    return smf_read_each(in, list, SMF_LIMIT_OPS, read_op);
}

/* Tags are never reused. A new field takes a new tag, and its zero or NULL must keep the old behaviour. */
#include "engine/schema.h"

#include "base/arithmetic.h"
#include "engine/features.h"
#include "engine/plan.h"
#include "ops/kind.h"

#include <string.h>

enum {
    MAX_TARGETS = 64,
    MAX_OPS = 4096,
    MAX_ROUTES = 1024,
    MAX_KERNELS = 8192,
    MAX_UNCHECKED_KERNELS = 1024,
    MAX_ITEMS = 65536, /* in a list of strings or of rejections */
};

/* Each table defines OWNER as the struct that it describes. */
// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression): members are named, and may be pointers
#define MEMBER(member) (((OWNER *)0)->member)
#define QUOTED(type) #type
#define NAME_OF(type) QUOTED(type)
#define FIELD(number, kind, member, ...)                                                                     \
    {                                                                                                        \
        .owner = NAME_OF(OWNER), .name = #member, .tag = number, .type = SMF_STORED_##kind,                  \
        .offset = offsetof(OWNER, member), __VA_ARGS__                                                       \
    }
#define ONE(tag, kind, member) FIELD(tag, kind, member, .tag_count = 1, .size = sizeof MEMBER(member))
#define ARRAY(tag, kind, member)                                                                             \
    FIELD(tag, kind, member, .tag_count = SMF_COUNT_OF(MEMBER(member)), .size = sizeof MEMBER(member)[0])
#define RECORD(tag, kind, member, table, record)                                                             \
    FIELD(tag, kind, member, .tag_count = 1, .size = sizeof(record), .fields = table)
#define LIST(tag, kind, member, count, table, limit)                                                         \
    FIELD(tag, kind, member, .tag_count = 1, .size = sizeof MEMBER(member)[0], .fields = table,              \
          .list_limit = limit, .count_offset = offsetof(OWNER, count))
#define ADVISORY_LIST(tag, kind, member, count, table, limit)                                                \
    FIELD(tag, kind, member, .tag_count = 1, .size = sizeof MEMBER(member)[0], .fields = table,              \
          .list_limit = limit, .count_offset = offsetof(OWNER, count), .is_advisory = true)
#define TEXTS(tag, member) LIST(tag, TEXT, member.items, member.count, NULL, MAX_ITEMS)

#define OWNER smf_tensor_map
static const smf_stored_field map_fields[] = {
    ONE(1, INTEGER, element_bytes),      ONE(2, INTEGER, rank), ONE(3, INTEGER, swizzle_bytes),
    ONE(4, INTEGER, l2_promotion_bytes), ONE(5, TEXT, base),    ARRAY(16, TEXT, dims),
    ARRAY(32, TEXT, byte_strides),       ARRAY(48, TEXT, box),  {0},
};
#undef OWNER

#define OWNER smf_argument
static const smf_stored_field argument_fields[] = {
    ONE(1, TEXT, value),
    RECORD(2, OPTIONAL_RECORD, map, map_fields, smf_tensor_map),
    {0},
};
#undef OWNER

#define OWNER smf_launch
static const smf_stored_field launch_fields[] = {
    ONE(1, INTEGER, kernel),
    ONE(2, TEXT, when),
    ARRAY(3, TEXT, grid),
    ONE(6, INTEGER, dependent_launch),
    LIST(7, RECORD, arguments, argument_count, argument_fields, SMF_MAX_ARGUMENTS),
    {0},
};
#undef OWNER

#define OWNER smf_route
static const smf_stored_field route_fields[] = {
    ONE(1, REQUIRED_TEXT, variant),
    ONE(2, INTEGER, min_rows),
    ONE(3, INTEGER, max_rows),
    ONE(4, TEXT, when),
    ONE(5, REQUIRED_TEXT, numerics.recipe),
    ONE(6, INTEGER, numerics.mma),
    ONE(7, INTEGER, numerics.mma_k),
    ONE(8, INTEGER, numerics.depends_on_batch),
    ONE(9, TEXT, workspace_bytes),
    ONE(10, TEXT, zeroed_bytes),
    LIST(11, RECORD, launches, launch_count, launch_fields, SMF_MAX_LAUNCHES),
    ARRAY(64, INTEGER, boundaries.rows),
    ARRAY(80, INTEGER, boundaries.columns),
    ARRAY(96, INTEGER, boundaries.depth),
    {0},
};
#undef OWNER

#define OWNER smf_rejection
static const smf_stored_field rejection_fields[] = {
    ONE(1, REQUIRED_TEXT, variant),
    ONE(2, REQUIRED_TEXT, reason),
    {0},
};
#undef OWNER

#define OWNER smf_op_plan
static const smf_stored_field op_fields[] = {
    ONE(1, REQUIRED_TEXT, desc.name),
    ONE(2, INTEGER, desc.kind),
    ONE(3, INTEGER, desc.input_dtype),
    ONE(4, INTEGER, desc.weight_dtype),
    ONE(5, INTEGER, desc.output_dtype),
    FIELD(6, OP_FIELDS, desc, .tag_count = 58),
    ONE(64, INTEGER, max_tokens),
    ONE(65, INTEGER, max_context),
    ONE(66, INTEGER, alignment),
    ONE(67, TEXT, tensor_core_rule),
    LIST(68, RECORD, routes, route_count, route_fields, MAX_ROUTES),
    LIST(69, RECORD, rejections, rejection_count, rejection_fields, MAX_ITEMS),
    {0},
};
#undef OWNER

#define OWNER smf_kernel
static const smf_stored_field kernel_fields[] = {
    ONE(1, REQUIRED_TEXT, name),
    ONE(2, REQUIRED_TEXT, source),
    TEXTS(3, defines),
    ONE(4, INTEGER, architecture_specific),
    ONE(5, INTEGER, threads),
    ONE(6, INTEGER, shared_bytes),
    ONE(7, INTEGER, register_budget),
    ONE(8, INTEGER, registers),
    ONE(9, INTEGER, static_shared_bytes),
    ONE(10, BLOB, cubin),
    ONE(11, BLOB, ptx),
    ONE(12, INTEGER, family_specific),
    ONE(32, TEXT, custom.entry),
    ONE(33, INTEGER, custom.alternative),
    ONE(34, TEXT, custom.require),
    LIST(35, INTEGER, custom.parameter_bytes, custom.parameter_count, NULL, MAX_ITEMS),
    LIST(36, RECORD, custom.rejections, custom.rejection_count, rejection_fields, MAX_ITEMS),
    {0},
};
#undef OWNER

#define OWNER smf_target_plan
static const smf_stored_field target_fields[] = {
    ONE(1, INTEGER, cc),
    ONE(2, TEXT, device_name),
    ONE(3, INTEGER, keep_ptx),
    ONE(4, INTEGER, min_driver),
    ONE(5, INTEGER, nvrtc_version),
    ONE(6, TEXT, nvrtc_build_id),
    LIST(7, RECORD, ops, op_count, op_fields, MAX_OPS),
    LIST(8, RECORD, kernels, kernel_count, kernel_fields, MAX_KERNELS),
    TEXTS(9, warnings),
    {0},
};
#undef OWNER

#define OWNER smf_metadata_entry
static const smf_stored_field metadata_fields[] = {
    ONE(1, REQUIRED_TEXT, key),
    ONE(2, REQUIRED_TEXT, value),
    {0},
};
#undef OWNER

#define OWNER smf_absent_target
static const smf_stored_field absent_target_fields[] = {
    ONE(1, INTEGER, cc),
    ONE(2, TEXT, device_name),
    ONE(3, INTEGER, is_optional),
    {0},
};
#undef OWNER

#define OWNER smf_plan
const smf_stored_field smf_plan_fields[] = {
    ONE(1, REQUIRED_TEXT, name),
    LIST(2, RECORD, targets, target_count, target_fields, MAX_TARGETS),
    RECORD(3, RECORD, cpu, target_fields, smf_target_plan),
    ONE(4, INTEGER, provenance.merge_key),
    FIELD(5, TEXT, provenance.profile_digest, .tag_count = 1, .size = sizeof(char *), .is_advisory = true),
    ADVISORY_LIST(6, RECORD, provenance.metadata.items, provenance.metadata.count, metadata_fields,
                  SMF_MAX_METADATA_ENTRIES),
    ADVISORY_LIST(7, RECORD, provenance.absent_targets, provenance.absent_target_count, absent_target_fields,
                  MAX_TARGETS),
    ADVISORY_LIST(8, TEXT, unchecked_kernels.items, unchecked_kernels.count, NULL, MAX_UNCHECKED_KERNELS),
    {0},
};
#undef OWNER
// NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)

size_t smf_stored_count(const smf_stored_field *field, const void *record) {
    return field->list_limit ? *(const size_t *)((const char *)record + field->count_offset)
                             : field->tag_count;
}

const void *smf_stored_value(const smf_stored_field *field, const void *record, size_t index) {
    static const uint64_t zero;
    const char *member = (const char *)record + field->offset;
    if (field->list_limit)
        return *(const char *const *)member + index * field->size;
    const void *value = member + index * field->size;
    switch (field->type) {
    case SMF_STORED_INTEGER:
    case SMF_STORED_REAL:
    case SMF_STORED_TEXT:
    case SMF_STORED_REQUIRED_TEXT: return memcmp(value, &zero, field->size) == 0 ? NULL : value;
    case SMF_STORED_BLOB: return ((const smf_blob *)value)->bytes ? value : NULL;
    case SMF_STORED_OPTIONAL_RECORD: return *(const void *const *)value;
    default: return value;
    }
}

static const smf_field *fields_of(const smf_op_desc *op) {
    static const smf_field none[] = {{.member.name = NULL}};
    return smf_kind_of(op->kind) ? smf_kind_of(op->kind)->fields : none;
}

smf_stored_field smf_stored_op_field(const smf_op_desc *op, size_t tag) {
    const smf_field *field = fields_of(op);
    while (field->member.name && field->tag != tag)
        field++;
    return (smf_stored_field){.name = field->member.name,
                              .tag = field->tag,
                              .tag_count = 1,
                              .type = field->type == SMF_FIELD_REAL ? SMF_STORED_REAL : SMF_STORED_INTEGER,
                              .offset = field->member.offset,
                              .size = field->member.size};
}

void smf_stored_drop_defaults(smf_op_desc *op) {
    const smf_op_desc whole = *op;
    for (const smf_field *field = fields_of(op); field->member.name; field++)
        if (field->tag > SMF_LAST_FIELD_TAG_OF_VERSION_1 && smf_field_is_default(field, &whole))
            smf_field_set(field, op, 0);
}

void smf_stored_restore_defaults(smf_op_desc *op) {
    for (const smf_field *field = fields_of(op); field->member.name; field++) {
        bool was_dropped = field->tag > SMF_LAST_FIELD_TAG_OF_VERSION_1 && field->default_of &&
                           smf_field_get(field, op) == 0;
        /* The default depends on fields that are not validated yet, so it may be out of range. */
        if (was_dropped && (field->type == SMF_FIELD_REAL || field->default_of(op) <= (double)field->max))
            smf_field_set(field, op, field->default_of(op));
    }
}

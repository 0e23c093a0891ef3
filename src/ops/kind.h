/* The declaration of a kind of operation: the fields that describe one, and the sizes and operands of a call.
 * Profiles, JSON, engine files, the call checker, the tools and Python all follow these tables. */
#ifndef SMF_OPS_KIND_H
#define SMF_OPS_KIND_H

#include "base/error.h"
#include "formats/formats.h"
#include "ops/list.h"

#include <smforge/experts.h>
#include <smforge/grouped.h>
#include <smforge/latent.h>
#include <smforge/recurrent.h>
#include <smforge/rows.h>

enum {
    SMF_LIMIT_WIDTH = 1 << 24,
    SMF_LIMIT_HEADS = 1024,
    SMF_LIMIT_HEAD_DIM = 1024,

    SMF_MAX_FIELDS = 24, /* and constants */
    SMF_MAX_OPERANDS = 16,
    SMF_MAX_RANK = 4,
};

/* No tensor spans more elements, so sums of a few offsets in bytes cannot overflow. */
#define SMF_MAX_EXTENT (INT64_C(1) << 56)

/* A member of a public struct. No table names struct_size, so an offset of 0 means that there is none. */
typedef struct smf_member {
    const char *name;
    size_t offset, size;
} smf_member;

#define SMF_MEMBER(type, member)                                                                             \
    { #member, offsetof(type, member), sizeof(((type *)0)->member) }
#define SMF_DESC(member) SMF_MEMBER(smf_op_desc, member)

typedef enum smf_field_type {
    SMF_FIELD_INTEGER,
    SMF_FIELD_REAL, /* positive; kernels hold it and its reciprocal in f32 */
    SMF_FIELD_FLAG,
    SMF_FIELD_NEGATED_FLAG, /* profiles and reports give the opposite of the member */
    SMF_FIELD_CHOICE,
} smf_field_type;

/* A member of smf_op_desc that a kind has. Zero means that it is not given. */
typedef struct smf_field {
    smf_member member;
    uint16_t tag; /* in engine files: 6 to 63, the same in every kind, and never reused */
    smf_field_type type;
    int64_t min, max;           /* of an integer */
    const char *const *choices; /* by value, up to a NULL */
    bool is_required;           /* in a profile */
    /* The value of a field that is not given, and that value in words. Both are NULL if it stays zero. */
    double (*default_of)(const smf_op_desc *op);
    const char *default_text;
    /* Optional: the data type by which reports name a choice of 0. Profiles may then name one for it too. */
    smf_member zero_is_dtype;

    const char *key;            /* in profiles and reports, if it is not the member's name */
    const char *mistaken_names; /* what other tools call it, separated by spaces */
    const char *meaning;        /* for the profile's JSON Schema; NULL if the key says it all */
    bool is_derived;            /* no profile gives it, since it follows from the types */
    bool is_timed;              /* it is part of the shape that timing files are keyed by */
    bool is_timed_if_set;       /* but an integer of 0 is left out of that shape */
    bool is_advisory; /* only the planner reads it, so a runtime that does not know it may ignore it */
} smf_field;

typedef enum smf_size_role {
    SMF_SIZE_ROWS,          /* from 0 to tokens.max; with 0, the call does nothing */
    SMF_SIZE_COUNT,         /* from 1 to 2^31 - 1 */
    SMF_SIZE_ROWS_BOUND,    /* an optional upper bound, which the call's rows also limit */
    SMF_SIZE_CONTEXT_BOUND, /* an optional upper bound, at most the engine's context */
} smf_size_role;

/* An int64_t of the call's arguments. The first one counts the rows, by which a call is routed. */
typedef struct smf_size {
    smf_member member;
    smf_size_role role;
    smf_member in_shape; /* its counterpart in smf_call_shape, if it has one */
} smf_size;

#define SMF_IN_SHAPE(member) SMF_MEMBER(smf_call_shape, member)

typedef enum smf_role {
    SMF_READ,
    SMF_WRITTEN,
    SMF_UPDATED, /* read, and then written in place */
    /* A cache, whose first axis counts pages. A call writes only some, so two caches may be views of one pool
     * of pages, as long as they are apart within each page. */
    SMF_WRITTEN_BY_PAGE,
} smf_role;

/* An operand's format is one of these, or the number of a fixed format. */
enum {
    SMF_INPUT_TYPE = -1,
    SMF_WEIGHT_TYPE = -2,
    SMF_OUTPUT_TYPE = -3,
    SMF_RESULT_TYPE = -4, /* the output type, or f32 if the call's out_dtype asks for that */
};

typedef enum smf_presence {
    SMF_REQUIRED,
    SMF_OPTIONAL,
    SMF_IN_PLACE_BY_DEFAULT, /* an output that is the input of its in_place_group if the call leaves it out */
    SMF_NULLABLE, /* a call leaves out all such operands or none; Python still takes them, as None */
} smf_presence;

/* What an operand's address and strides must be multiples of. */
typedef enum smf_alignment {
    SMF_VECTOR_ALIGNED, /* the operation's alignment in bytes, since kernels move whole vectors */
    SMF_ELEMENT_ALIGNED,
    SMF_ALIGNED_LIKE_INPUT, /* no more values than one vector of the input type holds */
    SMF_ALIGNED_TO_16,      /* bytes, on every target */
} smf_alignment;

/* A tensor of a call. Its innermost axis is packed. */
typedef struct smf_operand {
    smf_member pointer;
    smf_role role;
    int format;
    /* From the outermost axis in, as expressions over the fields and the call's arguments. */
    const char *shape[SMF_MAX_RANK];
    /* Of every axis but the innermost, or none for a contiguous tensor. Operands may share a stride. */
    smf_member strides[SMF_MAX_RANK - 1];
    smf_alignment alignment;
    smf_member stated_dtype; /* where a caller may state its type, to have that checked */

    smf_presence presence;
    /* If this expression over the fields is 0, a call that gives the operand is refused with that message. */
    const char *only_if, *refusal;
    /* If this is not 0, the operand may be the very same tensor as another of that group. */
    int in_place_group;
    bool skips_padding; /* the rows of padding tokens stay unwritten */

    const char *variable;   /* in a route's expressions, if it is not the pointer's name */
    const char *keyword;    /* its name in Python, if it is not the pointer's name */
    bool is_positional;     /* Python takes it by position, although it is optional */
    bool may_drop_heads;    /* in Python, the axis before the innermost may be left out if its size is 1 */
    bool has_spare_columns; /* in Python, the innermost axis may have any size */
} smf_operand;

/* A value that follows from the fields, for expressions to use. */
typedef struct smf_constant {
    const char *name;
    int64_t (*of)(const smf_op_desc *op);
} smf_constant;

/* Each table ends with a row that has no name. */
typedef struct smf_kind {
    const char *name;
    const char *summary;        /* one sentence, for the JSON Schema and Python's docstring */
    const char *mistaken_names; /* what other tools call it, separated by spaces */

    /* Optional: what reports call an operation's kind, where that is not the name of its call. */
    const char *(*reported_name)(const smf_op_desc *op);

    const smf_field *fields;
    /* Optional: the rules that join several fields, whose defaults are filled in. */
    smf_status (*check)(const smf_op_desc *op, smf_error *error);
    /* Optional: sets the fields that follow from the others and from a card's smf_feature bits, or 0 for the
     * CPU. */
    void (*derive)(smf_op_desc *op, unsigned features);
    const smf_constant *constants; /* or NULL */
    bool has_free_types;           /* the weight and output types may differ from the input's */
    bool has_cache;                /* its weight type is that of a KV cache, which may be fp8 */
    bool takes_scales;             /* its input may be in a format that carries scales, such as fp8 */
    smf_dtype output_dtype;        /* if it is the same for every input type */

    const char *args_name;
    size_t args_size;
    const smf_size *sizes;
    const smf_operand *operands; /* in the order of Python's parameters, with the written ones last */
    smf_member stream, out_dtype, workspace, workspace_bytes;
    smf_member packed_layout; /* of an operand in SMF_FORMAT_PACKED, which replaces the one before it */
    const char *f32_variable; /* 1 in a route's expressions if the result is in f32; out_f32 by default */
    /* Optional: the rules of a call that the tables cannot state. It runs on a copy of the arguments, after
     * the sizes are checked and before the operands are, and may complete them. */
    smf_status (*prepare)(const smf_op_desc *op, void *args, smf_error *error);
    /* Optional: fills in the operands that a checked call leaves out, for kernels that need them. */
    void (*stand_in)(void *args);
} smf_kind;

#define SMF_ARGS(type) .args_name = #type, .args_size = sizeof(type), .stream = SMF_MEMBER(type, stream)
/* For check and prepare, whose callers add the operation's name. */
#define SMF_BROKEN_RULE(error, ...) SMF_FAIL(error, SMF_ERROR_ARGUMENT, __VA_ARGS__)

/* The operand that scales the keys or the values of an fp8 cache. Its kind has smf_cache_constants. */
#define SMF_CACHE_SCALE(member)                                                                              \
    {                                                                                                        \
        member, SMF_READ, SMF_DTYPE_F32, {"kv_heads"},                                                       \
            .alignment = SMF_ELEMENT_ALIGNED, .presence = SMF_OPTIONAL, .only_if = "fp8_cache",              \
            .refusal =                                                                                       \
                "its cache is not fp8; leave out k_scale and v_scale, or build it with weight_dtype: fp8"    \
    }
extern const smf_constant smf_cache_constants[];

/* Room for the arguments of any call. */
typedef union smf_any_args {
#define SMF_ARGS_OF(kind, name) smf_##name##_args as_##name;
    SMF_KIND_LIST(SMF_ARGS_OF)
#undef SMF_ARGS_OF
} smf_any_args;

#define SMF_DECLARE_KIND(kind, name) extern const smf_kind smf_##name##_kind;
SMF_KIND_LIST(SMF_DECLARE_KIND)
#undef SMF_DECLARE_KIND

#define SMF_PLUS_ONE(kind, name) +1 // NOLINT(bugprone-macro-parentheses)
enum {
    SMF_OP_KIND_END = 1 SMF_KIND_LIST(SMF_PLUS_ONE) /* kinds count from 1 */
};
#undef SMF_PLUS_ONE

/* Returns the kind's declaration, or NULL for an unknown kind. */
const smf_kind *smf_kind_of(smf_op_kind kind);
/* Returns the kind of that name, or 0 if there is none. */
smf_op_kind smf_kind_named(const char *name);
/* Returns the size of that name, or NULL if the kind's calls have none. */
const smf_size *smf_size_named(const smf_kind *kind, const char *name);
/* Whether the engine's context limits the kind's calls. */
bool smf_kind_uses_context(const smf_kind *kind);

static inline bool smf_has_fp8_cache(const smf_op_desc *op) {
    return op->weight_dtype == SMF_DTYPE_FP8_E4M3 && smf_kind_of(op->kind)->has_cache;
}

int smf_operand_rank(const smf_operand *operand);
/* Returns the operand's number format. out_dtype is the call's, or SMF_DTYPE_DEFAULT. */
const smf_number_format *smf_operand_format(const smf_operand *operand, const smf_op_desc *op,
                                            smf_dtype out_dtype);
/* Whether the operand is packed weights, or the dense ones that they replace. A call has one of the two. */
static inline bool smf_operand_is_weights(const smf_operand *operand) {
    return operand->format == SMF_FORMAT_PACKED || operand[1].format == SMF_FORMAT_PACKED;
}
/* Returns the input that an output may overwrite in place, or NULL. */
const smf_operand *smf_operand_replaced(const smf_kind *kind, const smf_operand *output);

static inline const char *smf_operand_keyword(const smf_operand *operand) {
    return operand->keyword ? operand->keyword : operand->pointer.name;
}

static inline const char *smf_field_key(const smf_field *field) {
    return field->key ? field->key : field->member.name;
}

/* In a profile, null turns off a number that may be 0. */
static inline bool smf_field_takes_null(const smf_field *field) {
    return (field->type == SMF_FIELD_INTEGER || field->type == SMF_FIELD_REAL) && field->min == 0 &&
           !field->default_of;
}

/* Returns the member's value. A double holds every integer within a field's range exactly. */
double smf_field_get(const smf_field *field, const smf_op_desc *op);
void smf_field_set(const smf_field *field, smf_op_desc *op, double value);
bool smf_field_is_default(const smf_field *field, const smf_op_desc *op);
/* Returns the name of a choice, or "unknown" for a value that is none of them. */
const char *smf_choice_name(const char *const *choices, int64_t value);

#endif

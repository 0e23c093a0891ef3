/* The number formats of tensors, one row each. */
#ifndef SMF_FORMATS_FORMATS_H
#define SMF_FORMATS_FORMATS_H

#include <smforge/op.h>

/* A format's number is its smf_dtype, or one of these for a format that no profile can choose. */
enum {
    SMF_FORMAT_INT32 = 16,
    SMF_FORMAT_INT64,
    SMF_FORMAT_E2M1,
    SMF_FORMAT_PACKED, /* the bytes that smf_pack wrote */
    SMF_FORMAT_END,
};

typedef enum smf_encoding {
    SMF_ENCODING_INTEGER,
    SMF_ENCODING_IEEE,
    SMF_ENCODING_BFLOAT,
    SMF_ENCODING_FINITE, /* it has no infinity, so conversions saturate */
    SMF_ENCODING_OPAQUE,
} smf_encoding;

typedef struct smf_number_format {
    int number;
    const char *name;
    const char *spellings; /* all that a profile may write, separated by spaces; NULL if it is no smf_dtype */
    int bits;              /* below 8, values fill each byte from its lowest bit up */
    smf_encoding encoding;
    double least_normal;
    smf_scale_layout scales; /* the scales that a GEMM's operands in this format carry */
    unsigned mma_feature;    /* the smf_feature that tensor cores need in order to multiply it, or 0 */
    /* Both are NULL for integers and opaque bytes. They start at a byte boundary, and round to nearest even.
     */
    void (*to_f32)(float *to, const void *from, size_t count);
    void (*from_f32)(void *to, const float *from, size_t count);
} smf_number_format;

/* Returns the format with that number, or NULL if there is none. */
const smf_number_format *smf_number_format_of(int number);

static inline bool smf_is_dtype(int number) {
    return smf_number_format_of(number) && smf_number_format_of(number)->spellings;
}

/* The bytes that hold count values, with the last byte counted whole. */
static inline int64_t smf_bytes_of(const smf_number_format *format, int64_t count) {
    return (int64_t)(((uint64_t)count * (uint64_t)format->bits + 7) / 8);
}

#endif

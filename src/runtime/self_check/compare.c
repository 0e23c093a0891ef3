/* Judging a trial. A value in the wrong place is off by about the size of its neighbours, and one that a card
 * rounds otherwise by a thousandth of that or less, so the bound lies between the two. */
#include "runtime/self_check/trial.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <math.h>

enum {
    NEIGHBOURS = 64
};

typedef struct verdict {
    int64_t wrong, first;
    double found, expected; /* at the first */
} verdict;

/* The error allowed, as a part of the neighbours' root mean square. */
static float slack_of(const smf_trial *trial) {
    if (smf_kind_uses_context(trial->op.kind)) /* a softmax's weights are rounded to 16 bits */
        return 0x1p-5F;
    /* Log-probabilities are large, and a wrong sum only shifts them. */
    return trial->plan.desc.kind == SMF_OP_LOG_SOFTMAX ? 0x1p-12F : 0x1p-7F;
}

/* The distance from 1 to the format's next value. */
static float epsilon_of(const smf_number_format *format) {
    for (float epsilon = 1;; epsilon /= 2) {
        float next = 1 + epsilon / 2, stored = 0;
        format->from_f32(&stored, &next, 1);
        format->to_f32(&next, &stored, 1);
        if (next == 1)
            return epsilon;
    }
}

static void note(verdict *so_far, int64_t index, double found, double expected) {
    if (so_far->wrong++ == 0)
        *so_far = (verdict){1, index, found, expected};
}

/* A tensor too small to have a typical size gets that of the inputs. */
static float typical_size(const float *values, int64_t count) {
    double squares = 0;
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            squares += (double)values[i] * values[i], finite++;
    double size = sqrt(squares / (double)smf_max(finite, 1));
    return (float)(count < NEIGHBOURS ? fmax(size, 1) : size);
}

/* The last run takes in what remains, so that none is short. */
static verdict compare_floats(const smf_trial_tensor *tensor, float slack, const char *found,
                              const char *expected) {
    const smf_number_format *format = tensor->format;
    float epsilon = epsilon_of(format), got[2 * NEIGHBOURS], wanted[2 * NEIGHBOURS];
    verdict result = {0};
    for (int64_t first = 0, count = 0; first < tensor->count; first += count) {
        count = (tensor->count - first) / NEIGHBOURS < 2 ? tensor->count - first : NEIGHBOURS;
        int64_t offset = smf_bytes_of(format, first);
        if (memcmp(found + offset, expected + offset, (size_t)smf_bytes_of(format, count)) == 0)
            continue;
        format->to_f32(got, found + offset, (size_t)count);
        format->to_f32(wanted, expected + offset, (size_t)count);
        float allowed = slack * typical_size(wanted, count) + 2 * epsilon * (float)format->least_normal;
        for (int64_t i = 0; i < count; i++) {
            bool agrees = isfinite(wanted[i])
                              ? fabsf(got[i] - wanted[i]) <= allowed + 2 * epsilon * fabsf(wanted[i])
                              : got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i]));
            if (!agrees)
                note(&result, first + i, got[i], wanted[i]);
        }
    }
    return result;
}

static double integer_at(const smf_number_format *format, const void *values, int64_t index) {
    return format->bits == 64   ? (double)((const int64_t *)values)[index]
           : format->bits == 32 ? (double)((const int32_t *)values)[index]
                                : (double)((const uint8_t *)values)[index];
}

static verdict compare_integers(const smf_trial_tensor *tensor, const char *found, const char *expected) {
    verdict result = {0};
    for (int64_t i = 0; i < tensor->count; i++) {
        double got = integer_at(tensor->format, found, i), wanted = integer_at(tensor->format, expected, i);
        if (got != wanted)
            note(&result, i, got, wanted);
    }
    return result;
}

static smf_status compare_tensor(const smf_trial *trial, const smf_trial_tensor *tensor, const char *found,
                                 const char *expected, smf_error *error) {
    const char *name = tensor->operand->pointer.name;
    verdict result = tensor->format->to_f32 ? compare_floats(tensor, slack_of(trial), found, expected)
                                            : compare_integers(tensor, found, expected);
    if (result.wrong > 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%" PRId64 " of %" PRId64 " values of %s are wrong, and the first, at row %" PRId64
                        " and column %" PRId64 ", is %g instead of %g",
                        result.wrong, tensor->count, name, result.first / tensor->width,
                        result.first % tensor->width, result.found, result.expected);
    int64_t end = smf_bytes_of(tensor->format, tensor->count);
    if (memcmp(found + end, expected + end, SMF_TRIAL_GAP_BYTES) != 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "it writes past the end of %s", name);
    return SMF_OK;
}

smf_status smf_trial_compare(const smf_trial *trial, const char *found, const char *expected,
                             smf_error *error) {
    for (const smf_trial_tensor *tensor = trial->tensors; tensor < trial->tensors + trial->op.shapes.count;
         tensor++) {
        size_t offset = tensor->offset - trial->written_offset;
        if (tensor->count > 0 && tensor->is_written)
            SMF_TRY(compare_tensor(trial, tensor, found + offset, expected + offset, error));
    }
    return SMF_OK;
}

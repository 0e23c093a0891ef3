/* Judging results. Through the ledger, every call is compared with all before it, whatever their batches,
 * chunks and routes were. */
#include "verify/trial.h"

#include "internal/engines.h"
#include "internal/support.h"
#include "verify/ledger.h"

#include <smforge/memory.h>

#include <math.h>
#include <xxhash.h>

enum {
    ELEMENT_BYTES = 96
};

/* One piece of a row of a call's outputs. Columns count from its start. */
typedef struct result {
    const verify_trial *trial;
    verify_piece piece;
    uint64_t key;
    uint32_t *bits;
    int64_t width; /* less than the piece's count if the call lacks an output */
} result;

typedef struct element_name {
    char text[ELEMENT_BYTES];
} element_name;

static element_name name_of(const result *got, int64_t column) {
    element_name name;
    smf_text text = smf_text_over(name.text, sizeof name.text);
    got->trial->run->kind->name_element(got->trial, got->piece.row, got->piece.first + column, &text);
    return name;
}

/* Formats the value's name only for a finding's first occurrence, since later texts are dropped. */
#define FIND(got, finding, column, format, ...)                                                              \
    verify_find(&(got)->trial->run->results, finding, "%s " format " [%s]",                                  \
                (finding)->count ? "" : name_of(got, column).text, __VA_ARGS__, (got)->trial->text)

static verify_tally *tally_of(const verify_trial *trial, verify_check check) {
    return &trial->run->results.tallies[check];
}

/* A CTA that the simulator skipped leaves its values unwritten. */
static bool is_passed_over(const result *got, int64_t column) {
    return got->bits[column] == VERIFY_UNWRITTEN && got->trial->item->sample_blocks;
}

static void check_accuracy(const result *got, const oracle_value *expected) {
    verify_tally *tally = tally_of(
        got->trial, got->trial->item->values == VERIFY_INTEGERS ? VERIFY_EXACT_INTEGERS : VERIFY_ACCURACY);
    for (int64_t i = 0; i < got->width; i++) {
        if (is_passed_over(got, i))
            continue;
        double value = smf_f32_from_bits(got->bits[i]);
        double error =
            value == expected[i].value ? 0 : fabs(value - expected[i].value); /* both may be infinite */
        bool has_reference = expected[i].bound >= 0;
        tally->compared += has_reference;
        if (got->bits[i] == VERIFY_UNWRITTEN)
            FIND(got, &tally->failures, i, "%s", "was never written");
        else if (!has_reference && !isfinite(value))
            FIND(got, &tally->failures, i, "is %g", value);
        else if (has_reference && !(error <= expected[i].bound))
            FIND(got, &tally->failures, i, "is %.9g, not %.9g within %.2g", value, expected[i].value,
                 expected[i].bound);
        else if (has_reference && error > tally->worst_error * expected[i].bound)
            tally->worst_error = error / expected[i].bound;
    }
}

static void compare_values(const result *got, const verify_record *earlier, verify_tally *tally,
                           verify_finding *finding) {
    for (int64_t i = 0; i < got->width; i++) {
        uint32_t now = got->bits[i], before = earlier->bits[i];
        if (now == VERIFY_UNWRITTEN || before == VERIFY_UNWRITTEN)
            continue;
        tally->compared++;
        if (now != before)
            FIND(got, finding, i, "was 0x%08x (%.9g) [%s], but is 0x%08x (%.9g)", before,
                 smf_f32_from_bits(before), earlier->origin, now, smf_f32_from_bits(now));
    }
}

/* Returns the end of a digest's block. No block spans two outputs, since a call may lack the second. */
static int64_t block_end(const result *got, int64_t start) {
    const harness_tensor *output = got->trial->outputs[0];
    int64_t border = output->parts * output->width - got->piece.first;
    return smf_min(start + VERIFY_DIGESTED_VALUES, start < border ? smf_min(border, got->width) : got->width);
}

/* Returns the digest of a block's bits, or 0 if one of its values is unwritten. */
static uint64_t digest_of(const result *got, int64_t start, int64_t end) {
    for (int64_t i = start; i < end; i++)
        if (got->bits[i] == VERIFY_UNWRITTEN)
            return 0;
    return XXH64(got->bits + start, (size_t)(end - start) * sizeof *got->bits, 0) | 1;
}

static void compare_digests(const result *got, const verify_record *earlier, verify_tally *tally,
                            verify_finding *finding) {
    const uint64_t *before = earlier->digests;
    for (int64_t start = 0, end = 0; start < got->width; start = end, before++) {
        end = block_end(got, start);
        uint64_t now = digest_of(got, start, end);
        if (!now || !*before)
            continue;
        tally->compared += end - start;
        if (now != *before)
            FIND(got, finding, start, "or one of the next %lld values had other bits [%s] than it has",
                 (long long)(end - start - 1), earlier->origin);
    }
}

static void compare_bits(const result *got, const verify_record *earlier, bool must_agree) {
    verify_tally *tally =
        tally_of(got->trial, got->trial->is_reference ? VERIFY_SIMULATOR_BITS : got->trial->item->bits_check);
    verify_finding *finding = must_agree ? &tally->failures : &tally->expected_differences;
    (earlier->bits ? compare_values : compare_digests)(got, earlier, tally, finding);
}

/* Adds to the record the bits and digests that no earlier call gave. */
static void complete_record(const result *got, const verify_record *record) {
    for (int64_t i = 0; record->bits && i < got->width; i++)
        if (record->bits[i] == VERIFY_UNWRITTEN)
            record->bits[i] = got->bits[i];
    uint64_t *digest = record->digests;
    for (int64_t start = 0; digest && start < got->width; start = block_end(got, start), digest++)
        if (!*digest)
            *digest = digest_of(got, start, block_end(got, start));
}

static const smf_numerics *numerics_of(const verify_trial *trial) {
    return &trial->run->cases.op->routes[trial->route].numerics;
}

static bool promises_same_bits(const verify_trial *trial, const verify_record *earlier) {
    return smf_numerics_agree(numerics_of(trial), earlier->numerics, trial->shape->desc.input_dtype,
                              trial->run->cases.runs_on);
}

/* A GPU need not match the simulator's bits where the simulator's rounding is only assumed. */
static bool is_conclusive(const verify_trial *trial) {
    return !trial->is_reference ||
           verify_machine_rounding(trial->rig->machine, numerics_of(trial), trial->shape->desc.input_dtype) !=
               SMF_SIM_ROUNDING_ASSUMED;
}

static smf_status judge_piece(const result *got, smf_error *error) {
    const verify_trial *trial = got->trial;
    verify_entry *token = NULL;
    const oracle_value *expected = NULL;
    SMF_TRY(verify_ledger_find(trial, got->piece, got->key, &token, &expected, error));
    if (!trial->is_reference)
        check_accuracy(got, expected);

    verify_record **same = &token->records;
    while (*same && !promises_same_bits(trial, *same))
        same = &(*same)->next;
    if (token->records != *same && !trial->is_reference)
        compare_bits(got, token->records, false);
    if (*same)
        compare_bits(got, *same, is_conclusive(trial));
    else if (token->records && numerics_of(trial)->depends_on_batch)
        return SMF_OK;
    else
        SMF_TRY(verify_ledger_add_record(trial, got->piece, same, error));
    complete_record(got, *same);
    return SMF_OK;
}

static void check_stray(const verify_trial *trial, int output, int64_t stray) {
    if (stray != INT64_MAX)
        VERIFY_FAIL(&trial->run->results, VERIFY_GUARDS,
                    "byte %lld from the start of %s is none of its elements, but was written [%s]",
                    (long long)stray, trial->outputs[output]->operand->pointer.name, trial->text);
}

static smf_status check_guards(const verify_trial *trial, verify_output *outputs, smf_error *error) {
    for (int i = 0; i < VERIFY_OUTPUTS && outputs[i].memory; i++) {
        int64_t stray = INT64_MAX;
        SMF_TRY(verify_output_read_guards(&outputs[i], &stray, error));
        check_stray(trial, i, stray);
    }
    tally_of(trial, VERIFY_GUARDS)->compared++;
    return SMF_OK;
}

/* Reads the piece that starts at that column. */
static smf_status read_piece(verify_output *outputs, int64_t row, int64_t first, result *got,
                             smf_error *error) {
    got->piece = (verify_piece){row, first, smf_min(VERIFY_PIECE_VALUES, got->trial->result_width - first)};
    got->width = 0;
    for (int i = 0; i < VERIFY_OUTPUTS && outputs[i].memory; i++) {
        int64_t values = outputs[i].tensor->parts * outputs[i].tensor->width, stray = INT64_MAX;
        int64_t count = smf_max(0, smf_min(values - first, got->piece.count - got->width));
        SMF_TRY(verify_output_read(&outputs[i], row, first, count, got->bits + got->width, &stray, error));
        check_stray(got->trial, i, stray);
        got->width += count;
        first = smf_max(0, first - values);
    }
    return SMF_OK;
}

static smf_status start_reading(const verify_trial *trial, result *got, smf_error *error) {
    size_t count = (size_t)smf_min(trial->result_width, VERIFY_PIECE_VALUES);
    *got = (result){.trial = trial, .bits = smf_arena_alloc(trial->scratch, count, sizeof(uint32_t))};
    return got->bits ? SMF_OK : SMF_FAIL_MEMORY(error);
}

smf_status verify_judge(const verify_trial *trial, verify_output *outputs, smf_error *error) {
    result got;
    SMF_TRY(start_reading(trial, &got, error));
    SMF_TRY(check_guards(trial, outputs, error));
    const verify_tally *accuracy = tally_of(trial, VERIFY_ACCURACY);
    int64_t compared_before = accuracy->compared;
    for (int64_t row = 0; row < trial->live_rows; row++) {
        if (!trial->run->kind->identify(trial, row, &got.key))
            continue;
        for (int64_t first = 0; first < trial->result_width; first += VERIFY_PIECE_VALUES) {
            SMF_TRY(read_piece(outputs, row, first, &got, error));
            SMF_TRY(judge_piece(&got, error));
        }
    }
    if (trial->item->sample_blocks && accuracy->compared == compared_before)
        VERIFY_FAIL(&trial->run->results, VERIFY_ACCURACY, "the sampled blocks wrote nothing [%s]",
                    trial->text);
    return SMF_OK;
}

static uint32_t rounded(uint32_t bits, smf_dtype dtype) {
    float value = smf_f32_from_bits(bits);
    uint16_t narrow = 0;
    smf_convert_from_f32(dtype, &narrow, &value, 1);
    return narrow;
}

static void compare_repeat(const result *first, const result *second, int64_t narrow_width) {
    const verify_trial *trial = first->trial;
    smf_dtype dtype = trial->shape->desc.output_dtype;
    verify_tally *tally = tally_of(trial, narrow_width ? VERIFY_ROUNDED_OUTPUT : VERIFY_SCHEDULE_BITS);
    tally->compared += first->width;
    for (int64_t i = 0; i < first->width; i++) {
        uint32_t before = first->bits[i], now = second->bits[i];
        bool is_narrow = first->piece.first + i < narrow_width;
        if (!is_narrow && now != before)
            FIND(first, &tally->failures, i, "was 0x%08x, but is 0x%08x in a second run of the same call",
                 before, now);
        else if (is_narrow && now != rounded(before, dtype))
            FIND(first, &tally->failures, i, "is 0x%04x in %s, but its f32 result %.9g rounds to 0x%04x", now,
                 smf_dtype_name(dtype), smf_f32_from_bits(before), rounded(before, dtype));
    }
}

smf_status verify_judge_repeat(const verify_trial *trial, verify_output *first, verify_output *second,
                               smf_error *error) {
    result before, now;
    SMF_TRY(start_reading(trial, &before, error));
    SMF_TRY(start_reading(trial, &now, error));
    SMF_TRY(check_guards(trial, second, error));
    int64_t narrow_width = 0;
    for (int i = 0; i < VERIFY_OUTPUTS; i++)
        if (second[i].element_bytes < first[i].element_bytes)
            narrow_width += second[i].tensor->parts * second[i].tensor->width;
    for (int64_t row = 0; row < trial->live_rows; row++) {
        if (!trial->run->kind->identify(trial, row, &before.key))
            continue;
        for (int64_t column = 0; column < trial->result_width; column += VERIFY_PIECE_VALUES) {
            SMF_TRY(read_piece(first, row, column, &before, error));
            SMF_TRY(read_piece(second, row, column, &now, error));
            compare_repeat(&before, &now, narrow_width);
        }
    }
    return SMF_OK;
}

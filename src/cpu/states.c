#include "cpu/states.h"

#include <inttypes.h>

static bool has_rows(const smf_state_batch *batch, int64_t sequence) {
    return batch->query_starts[sequence] < batch->query_starts[sequence + 1];
}

static smf_status check_slot(const smf_state_batch *batch, const char *name, const int32_t *table,
                             int64_t sequence, smf_error *error) {
    if (table[sequence] < batch->slots)
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                    "%s[%" PRId64 "] is %d, past the state's %" PRId64 " slots; give -1 for none", name,
                    sequence, table[sequence], batch->slots);
}

static smf_status check_sole_writer(const smf_state_batch *batch, int64_t writer, smf_error *error) {
    int32_t slot = batch->write_slots[writer];
    for (int64_t other = 0; slot >= 0 && other < batch->sequences; other++)
        if ((batch->write_slots[other] == slot || batch->read_slots[other] == slot) && other != writer &&
            has_rows(batch, other))
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "sequence %" PRId64 " writes slot %d, which sequence %" PRId64
                            " uses too; give each sequence a slot of its own to write",
                            writer, slot, other);
    return SMF_OK;
}

smf_status smf_check_state_batch(smf_state_batch batch, smf_error *error) {
    for (int64_t i = 0; i <= batch.sequences; i++)
        if (batch.query_starts[i] < (i ? batch.query_starts[i - 1] : 0) ||
            batch.query_starts[i] > batch.tokens)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "query_starts[%" PRId64
                            "] is %d; it must rise within 0 to tokens, which is %" PRId64,
                            i, batch.query_starts[i], batch.tokens);
    for (int64_t i = 0; i < batch.sequences; i++) {
        if (!has_rows(&batch, i))
            continue;
        SMF_TRY(check_slot(&batch, "read_slots", batch.read_slots, i, error));
        SMF_TRY(check_slot(&batch, "write_slots", batch.write_slots, i, error));
        SMF_TRY(check_sole_writer(&batch, i, error));
    }
    return SMF_OK;
}

#include "verify/ledger.h"

#include "internal/support.h"

#include <string.h>

enum {
    BUCKETS = 4096,
    KEPT_REFERENCE_BYTES = 96 << 20,
    KEPT_BITS_BYTES = 64 << 20,
};

struct verify_ledger {
    verify_entry *buckets[BUCKETS];
    size_t reference_bytes, bits_bytes;
    oracle_value *spare; /* scratch space for references that do not fit the budget */
    int64_t spare_count;
};

/* Takes bytes from a budget if they fit. Rows of several pieces get none: their tensors need the memory. */
static bool take_room(const verify_trial *trial, size_t *used, size_t bytes, size_t budget) {
    bool fits = trial->result_width <= VERIFY_PIECE_VALUES && *used + bytes <= budget;
    *used += fits ? bytes : 0;
    return fits;
}

static oracle_value *room_for_reference(const verify_trial *trial, verify_entry *entry, int64_t count) {
    struct verify_ledger *ledger = trial->run->ledger;
    smf_arena *arena = trial->run->cases.arena;
    if (take_room(trial, &ledger->reference_bytes, (size_t)count * sizeof(oracle_value),
                  KEPT_REFERENCE_BYTES))
        return entry->expected = smf_arena_alloc(arena, (size_t)count, sizeof(oracle_value));
    if (count > ledger->spare_count) {
        ledger->spare_count = smf_min(2 * count, VERIFY_PIECE_VALUES);
        ledger->spare = smf_arena_alloc(arena, (size_t)ledger->spare_count, sizeof(oracle_value));
    }
    return ledger->spare;
}

static verify_entry *entry_for(const verify_trial *trial, uint64_t key, int64_t first) {
    verify_op_run *run = trial->run;
    if (!run->ledger && !(run->ledger = smf_arena_alloc(run->cases.arena, 1, sizeof *run->ledger)))
        return NULL;
    verify_entry wanted = {.shape = trial->item->shape, .key = key, .first = first};
    verify_entry **bucket =
        &run->ledger->buckets[harness_hash(wanted.shape + (uint64_t)first, key) % BUCKETS];
    for (verify_entry *entry = *bucket; entry; entry = entry->next)
        if (entry->shape == wanted.shape && entry->key == key && entry->first == first)
            return entry;
    wanted.next = *bucket;
    verify_entry *added = smf_arena_copy(run->cases.arena, &wanted, 1, sizeof wanted);
    return added ? *bucket = added : NULL;
}

smf_status verify_ledger_find(const verify_trial *trial, verify_piece piece, uint64_t key,
                              verify_entry **entry, const oracle_value **expected, smf_error *error) {
    *entry = entry_for(trial, key, piece.first);
    if (!*entry)
        return SMF_FAIL_MEMORY(error);
    *expected = (*entry)->expected;
    if (*expected)
        return SMF_OK;
    oracle_value *room = room_for_reference(trial, *entry, piece.count);
    if (!room)
        return SMF_FAIL_MEMORY(error);
    for (int64_t i = 0; i < piece.count; i++)
        room[i] = (oracle_value){.bound = -1};
    *expected = room;
    return trial->run->kind->reference(trial, piece, room, error);
}

smf_status verify_ledger_add_record(const verify_trial *trial, verify_piece piece, verify_record **record,
                                    smf_error *error) {
    const verify_cases *cases = &trial->run->cases;
    verify_record added = {.numerics = &cases->op->routes[trial->route].numerics, .origin = trial->text};
    size_t bytes = (size_t)piece.count * sizeof *added.bits;
    if (take_room(trial, &trial->run->ledger->bits_bytes, bytes, KEPT_BITS_BYTES))
        added.bits = smf_arena_alloc(cases->arena, bytes, 1);
    else /* each output may end in a short block */
        added.digests =
            smf_arena_alloc(cases->arena, (size_t)piece.count / VERIFY_DIGESTED_VALUES + VERIFY_OUTPUTS,
                            sizeof *added.digests);
    if (added.bits)
        memset(added.bits, VERIFY_UNWRITTEN & 0xFF, bytes);
    *record = added.bits || added.digests ? smf_arena_copy(cases->arena, &added, 1, sizeof added) : NULL;
    return *record ? SMF_OK : SMF_FAIL_MEMORY(error);
}

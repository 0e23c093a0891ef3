/* The ledger remembers each token's reference values and the bits that earlier calls gave it. Past a budget,
 * it works references out again when they are needed, and keeps digests in place of bits. */
#ifndef SMF_VERIFY_LEDGER_H
#define SMF_VERIFY_LEDGER_H

#include "verify/trial.h"

enum {
    VERIFY_DIGESTED_VALUES = 256
};

/* A piece's bits under one arithmetic. Exactly one of bits and digests is set. */
typedef struct verify_record {
    struct verify_record *next;
    const smf_numerics *numerics;
    const char *origin;
    uint32_t *bits;    /* VERIFY_UNWRITTEN marks values that no call has given yet */
    uint64_t *digests; /* by block; 0 marks those that no call has given whole */
} verify_record;

typedef struct verify_entry {
    struct verify_entry *next;
    size_t shape;
    uint64_t key;
    int64_t first;
    oracle_value *expected; /* NULL if it was not kept */
    verify_record *records;
} verify_entry;

/* Finds or adds the entry for a piece of that key's row. Its reference values last until the next call. */
smf_status verify_ledger_find(const verify_trial *trial, verify_piece piece, uint64_t key,
                              verify_entry **entry, const oracle_value **expected, smf_error *error);
/* Adds an empty record for the trial's numerics. */
smf_status verify_ledger_add_record(const verify_trial *trial, verify_piece piece, verify_record **record,
                                    smf_error *error);

#endif

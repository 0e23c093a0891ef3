// A sequence as the batch's tables give it, and the checks of it that need no other sequence and no page.
#pragma once

#include "attention/call.cuh"
#include "report/layout.h"

namespace smf {

struct BatchEntry {
    int first_token;
    int end_token;
    int keys;

    SMF_DEVICE BatchEntry(const Call &call, int sequence)
        : first_token(call.query_starts[sequence]), end_token(call.query_starts[sequence + 1]),
          keys(call.kv_lengths[sequence]) {}

    // Whether it has new tokens, all of them among the call's.
    SMF_DEVICE bool has_rows(const Call &call) const {
        return u32(end_token) <= u32(call.tokens) && u32(first_token) < u32(end_token);
    }

    // The rest holds only for an entry that has rows.
    SMF_DEVICE int tokens() const {
        return end_token - first_token;
    }

    SMF_DEVICE smf_index_fault length_fault(const Call &call) const {
        return tokens() > call.max_query_len ? SMF_INDEX_LONG_QUERY
               : keys < tokens()             ? SMF_INDEX_SHORT_LENGTH
               : keys > call.max_kv_len      ? SMF_INDEX_LONG_LENGTH
                                             : SMF_INDEX_OK;
    }
};

} // namespace smf

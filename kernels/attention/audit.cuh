// Checks a batch's tables, once for each sequence, after prefill and decode have run. Those two only stay
// within the call's tensors: they skip a sequence with bad lengths, and take a bad page for zeros. The audit
// then makes every row of a bad sequence NaN, and reports why. A whole block calls each function here.
#pragma once

#include "attention/batch.cuh"
#include "ptx/math.cuh"
#include "report/report.cuh"

namespace smf {

constexpr int kAuditThreads = SMF_ATTENTION_FOLD_THREADS;

// Whether test(i) holds for any i from `begin` up to `end`.
template <class Test>
SMF_DEVICE bool any_index(int begin, int end, Test test) {
    bool found = false;
#pragma unroll 4
    for (int i = begin + threadIdx.x; i < end; i += kAuditThreads) {
        found |= test(i);
    }
    return __syncthreads_or(found);
}

// Whether query_starts rises within the call's tokens. Only then are the sequences' rows known to be apart.
SMF_DEVICE bool starts_are_ordered(const Call &call, bool reports) {
    return !any_index(0, call.sequences + 1, [&](int i) {
        const int start = call.query_starts[i], before = call.query_starts[max(i - 1, 0)];
        const bool bad = u32(start) > u32(call.tokens) || start < before;
        if (bad && reports) {
            report_index(call.index_report, SMF_INDEX_QUERY_START, i, start);
        }
        return bad;
    });
}

// Whether any sequence but `except` has one of the rows from `begin` up to `end`.
SMF_DEVICE bool rows_are_claimed(const Call &call, int begin, int end, int except = -1) {
    return any_index(0, call.sequences, [&](int sequence) {
        const BatchEntry other(call, sequence);
        return sequence != except && other.has_rows(call) && other.first_token < end &&
               begin < other.end_token;
    });
}

// Pages before the first new token's window or chunk are never read, so a server may have freed them.
SMF_DEVICE bool has_bad_page(const Call &call, int sequence, const BatchEntry &entry) {
    const int past = entry.keys - entry.tokens();
    int first_key = call.window > 0 ? max(past + 1 - call.window, 0) : 0;
    if constexpr (kChunkKeys > 0) {
        first_key = max(first_key, chunk_start(past));
    }
    const int *row = call.block_table + sequence * call.table_stride;
    int bad_page = 0; // 0 is in every cache
    const bool found =
        any_index(call.table_index(first_key), call.table_index(entry.keys - 1) + 1, [&](int i) {
            const int page = row[i];
            bad_page = call.has_page(page) ? bad_page : page;
            return bad_page != 0;
        });
    if (bad_page != 0) {
        report_index(call.index_report, SMF_INDEX_PAGE, sequence, bad_page);
    }
    return found;
}

// A span holds its own token, ends within the sequence, and is given alike by the rest of its tokens.
SMF_DEVICE bool has_bad_span([[maybe_unused]] const Call &call, [[maybe_unused]] const BatchEntry &entry) {
#ifdef SPANS
    return call.span_ends != nullptr && any_index(entry.first_token, entry.end_token, [&](int token) {
               const int next_position = entry.keys - (entry.end_token - token) + 1,
                         end = call.span_ends[token];
               const bool bad = end != 0 && (end < next_position || end > entry.keys ||
                                             (end > next_position && call.span_ends[token + 1] != end));
               if (bad) {
                   report_index(call.index_report, SMF_INDEX_SPAN, token, end);
               }
               return bad;
           });
#else
    return false;
#endif
}

// For an entry that has rows.
SMF_DEVICE bool is_bad(const Call &call, int sequence, const BatchEntry &entry, bool ordered) {
    const smf_index_fault fault = entry.length_fault(call);
    if (fault != SMF_INDEX_OK) {
        if (threadIdx.x == 0) {
            report_index(call.index_report, fault, sequence,
                         fault == SMF_INDEX_LONG_QUERY ? entry.tokens() : entry.keys);
        }
        return true;
    }
    return has_bad_page(call, sequence, entry) || has_bad_span(call, entry) ||
           (!ordered && rows_are_claimed(call, entry.first_token, entry.end_token, sequence));
}

SMF_DEVICE void store_nan(const Call &call, int token) {
#pragma unroll 1
    for (int i = threadIdx.x; i < call.heads * kHeadDim; i += kAuditThreads) {
        call.store_out(call.out_offset(token, i / kHeadDim) + i % kHeadDim, not_a_number());
        if (i < call.heads) {
            call.store_lse(token, i, not_a_number());
        }
    }
}

// The share of one of `auditors` blocks. spoil(token) overwrites a bad token's results.
template <class Spoil>
SMF_DEVICE void audit_batch(const Call &call, int auditor, int auditors, Spoil spoil) {
    const bool ordered = starts_are_ordered(call, auditor == 0);
    for (int sequence = auditor; sequence < call.sequences; sequence += auditors) {
        const BatchEntry entry(call, sequence);
        if (entry.has_rows(call) && is_bad(call, sequence, entry, ordered)) {
            for (int token = entry.first_token; token < entry.end_token; ++token) {
                spoil(token);
            }
        }
    }
    // With bad starts, a row that no sequence claims cannot be told from padding.
    for (int token = auditor; !ordered && token < call.tokens; token += auditors) {
        if (!rows_are_claimed(call, token, token + 1)) {
            spoil(token);
        }
    }
}

SMF_DEVICE void audit_batch(const Call &call, int auditor, int auditors) {
    audit_batch(call, auditor, auditors, [&](int token) { store_nan(call, token); });
}

} // namespace smf

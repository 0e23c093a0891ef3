// The arguments and the entry of an indexer's kernel.
//
//   THREADS
#pragma once

#include "indexer/layout.h"
#include "latent_attention/batch.cuh"

namespace smf {

constexpr int kThreads = THREADS;

struct IndexerCall : LatentCall {
    SMF_INDEXER_ARGUMENTS(SMF_FIELD)
    u32 row_values; // from one row of ranks in the workspace to the next; a multiple of 32
    int round_keys; // of the streamed kernel

    // A token that sees no more than top_k keys takes them all.
    SMF_DEVICE bool needs_scores(int keys) const {
        return keys > top_k || scores != nullptr;
    }

    SMF_DEVICE u32 *workspace_row(i64 row) const {
        return reinterpret_cast<u32 *>(workspace) + row * row_values;
    }

    SMF_DEVICE void store_choice(int token, int slot, int position, float score) const {
        list_of(token)[slot] = position;
        if (scores != nullptr) {
            scores[i64(token) * top_k + slot] = score;
        }
    }
};

#define SMF_KERNEL_ARGUMENTS(X)                                                                              \
    SMF_LATENT_ARGUMENTS(X) SMF_INDEXER_ARGUMENTS(X) X(u32, row_values) X(int, round_keys)

// Defines the kernel, which gives its call to RUN.
#define SMF_INDEXER_KERNEL(RUN)                                                                              \
    extern "C" __global__ void __launch_bounds__(kThreads, 1)                                                \
        SMF_ENTRY(SMF_PARAMETERS_OF(SMF_KERNEL_ARGUMENTS)) {                                                 \
        IndexerCall call = {};                                                                               \
        SMF_KERNEL_ARGUMENTS(SMF_ASSIGN)                                                                     \
        call.begin();                                                                                        \
        RUN(call);                                                                                           \
    }

} // namespace smf

// Folds, from left to right, the pieces of the sequences or tokens that were cut. Each row of the grid takes
// one entry of the list of splits, and each thread two columns of one head.
#include "attention/softmax.cuh"
#include "latent_attention/call.cuh"

namespace smf {

constexpr int kColumns = SMF_LATENT_FOLD_COLUMNS;
constexpr int kHeadThreads = ceil_div(kHeadDim, kColumns);
constexpr int kBatch = 24; // pieces loaded at once: the loop waits for memory, not for arithmetic

SMF_DEVICE float2 fold_pieces(const LatentCall &call, const Split &split, int token, int head, int column) {
    const i64 stride = i64(split.tokens) * call.heads * kPartialFloats;
    const float *partial = call.partial(split.first_slot + token, head);
    RowState total;
    float2 output = {};
    for (int left = split.pieces; left > 0; left -= kBatch) {
        RowState states[kBatch];
        float2 values[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i, partial += stride) {
            if (i < left) {
                states[i] = load_statistics(partial);
                values[i] = *reinterpret_cast<const float2 *>(partial + column);
            }
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
            if (i < left) {
                const Fold fold(call, total, states[i]);
                output = {fold(output.x, values[i].x), fold(output.y, values[i].y)};
            }
        }
    }
    const float inverse = reciprocal_approx(call.divisor(total.sum));
    return {normalised(output.x, inverse), normalised(output.y, inverse)};
}

SMF_DEVICE void store_pair(const Call &call, i64 row, int column, float2 values) {
#if TENSOR_CORES
    if (call.out_f32) {
        store_global_8(static_cast<float *>(call.out) + row + column, values.x, values.y);
    } else {
        *reinterpret_cast<u32 *>(static_cast<Element *>(call.out) + row + column) =
            pack<Element>(values.x, values.y);
    }
#else
    call.store_out(row + column, values.x);
    if (column + 1 < kHeadDim) {
        call.store_out(row + column + 1, values.y);
    }
#endif
}

SMF_DEVICE void fold_split(const LatentCall &call) {
    const Split split = call.splits()[blockIdx.y];
    const u32 thread = blockIdx.x * SMF_LATENT_FOLD_THREADS + threadIdx.x;
    const int head = thread / kHeadThreads, column = thread % kHeadThreads * kColumns;
    for (int token = 0; token < split.tokens && head < call.heads; ++token) {
        const int first_token = kSparse ? blockIdx.y : call.query_starts[split.sequence];
        store_pair(call, call.out_offset(first_token + token, head), column,
                   fold_pieces(call, split, token, head, column));
    }
}

SMF_LATENT_KERNEL(SMF_LATENT_FOLD_THREADS, fold_split)

} // namespace smf

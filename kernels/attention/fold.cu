// The last launch of every attention call. It folds, from left to right, the pieces of the sequences that
// decode has cut: each of the grid's first rows takes one entry of the list of splits, and each thread four
// columns of one head. The blocks of the other rows audit the batch.
//
//   ALIGNED   whether the output's rows are aligned to 16 bytes
#include "attention/audit.cuh"
#include "attention/softmax.cuh"

namespace smf {

constexpr int kColumns = SMF_ATTENTION_FOLD_COLUMNS;
constexpr int kHeadThreads = ceil_div(kHeadDim, kColumns);
constexpr int kBatch = 16; // pieces loaded at once: the loop waits for memory, not for arithmetic

SMF_DEVICE RowState fold_pieces(const Call &call, const Split &split, int token, int head, int column,
                                float (&output)[kColumns]) {
    const i64 stride = i64(split.tokens) * call.heads * kPartialFloats;
    const float *partial = call.partial(split.first_slot + token, head);
    RowState total;
    for (int first = 0; first < split.pieces; first += kBatch) {
        RowState states[kBatch];
        float4 values[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i, partial += stride) {
            values[i] = {};
            if (first + i < split.pieces) {
                states[i] = load_statistics(partial);
                values[i] = *reinterpret_cast<const float4 *>(partial + column);
            }
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
            const Fold fold(call, total, states[i]);
            output[0] = fold(output[0], values[i].x);
            output[1] = fold(output[1], values[i].y);
            output[2] = fold(output[2], values[i].z);
            output[3] = fold(output[3], values[i].w);
        }
    }
    return total;
}

SMF_DEVICE void store_columns(const Call &call, i64 row, int column, const float (&values)[kColumns]) {
#if ALIGNED
    if (call.out_f32) {
        store_global_16(static_cast<float *>(call.out) + row + column, values);
    } else {
        store_global_8(static_cast<Element *>(call.out) + row + column, pack<Element>(values[0], values[1]),
                       pack<Element>(values[2], values[3]));
    }
#else
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
        if (column + i < kHeadDim) {
            call.store_out(row + column + i, values[i]);
        }
    }
#endif
}

SMF_DEVICE void fold_split(const Call &call, const Split &split) {
    const u32 thread = blockIdx.x * SMF_ATTENTION_FOLD_THREADS + threadIdx.x;
    const int head = thread / kHeadThreads;
    const int column = thread % kHeadThreads * kColumns;
    const BatchEntry entry(call, split.sequence);
    // The audit is writing a bad sequence's rows at this moment.
    if (is_bad(call, split.sequence, entry, starts_are_ordered(call, false))) {
        return;
    }
    for (int token = 0; token < split.tokens && head < call.heads; ++token) {
        float output[kColumns] = {};
        const Call &own = call.for_head(head);
        const RowState total = fold_pieces(own, split, token, head, column, output);
        const Normaliser normaliser = {own, total, head};
        const float factor = call.output_factor(head, normaliser.inverse_sum());
#pragma unroll
        for (float &value : output) {
            value = normalised(value, factor);
        }
        store_columns(call, call.out_offset(entry.first_token + token, head), column, output);
        if (column == 0) {
            call.store_lse(entry.first_token + token, head, normaliser.log_sum_exp());
        }
    }
}

extern "C" __global__ void __launch_bounds__(SMF_ATTENTION_FOLD_THREADS) SMF_ENTRY(SMF_CALL_PARAMETERS) {
    const Call call = {SMF_CALL_VALUES};
    const int audit_row = int(blockIdx.y) - call.fold_rows;
    begin_kernel();
    if (audit_row >= 0) {
        audit_batch(call, audit_row * gridDim.x + blockIdx.x, (gridDim.y - call.fold_rows) * gridDim.x);
    } else if (const Split split = call.splits()[blockIdx.y]; split.tokens > 0) {
        fold_split(call, split);
    }
}

} // namespace smf

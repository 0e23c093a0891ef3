// What a grouped GEMM's kernels are given besides a Problem, whose m counts tokens and whose y_stride is a
// token's.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/grouped/pairs.cuh"
#include "report/report.cuh"

namespace smf {

struct Call {
    Problem whole;
    int experts, top_k;
    const i32 *ids; // null where choice j takes matrix j
    int x_rows;     // of a token, in x and x_scale: 1 or top_k
    i64 y_choice_stride;
    i64 w_scale_stride; // of an expert

    SMF_DEVICE i32 id_of(Pair pair) const {
        return ids ? ids[pair.token() * top_k + pair.choice()] : pair.choice();
    }

    SMF_DEVICE int x_row_of(Pair pair) const {
        return min(pair.choice(), x_rows - 1);
    }

    SMF_DEVICE int scale_row_of(Pair pair) const {
        return pair.token() * x_rows + x_row_of(pair);
    }

    SMF_DEVICE i64 y_offset_of(Pair pair) const {
        return pair.token() * whole.y_stride + pair.choice() * y_choice_stride;
    }

    // The dense problem of some of an expert's pairs.
    SMF_DEVICE Problem problem_of(int expert, int rows, const i64 *y_offsets, const int *scale_rows) const {
        Problem p = whole;
        p.m = rows;
        p.y_stride |= y_choice_stride;
        p.bias = p.bias ? p.bias + i64(expert) * p.n : nullptr;
        p.w_scale = p.w_scale ? p.w_scale + expert * w_scale_stride : nullptr;
        p.y_offsets = y_offsets;
        p.scale_rows = scale_rows;
        return p;
    }

    // One value of a pair that has no expert: 0 for padding, and NaN for an id past the last.
    SMF_DEVICE void store_absent(Pair pair, i32 id, int column) const {
        const i64 offset = y_offset_of(pair);
        const float value[] = {id < 0 ? 0.0f : __uint_as_float(0x7FFFFFFFu)};
        store_each(problem_of(0, 1, &offset, nullptr), value, [&](int) { return int2{0, column}; });
    }
};

#define GROUPED_PARAMETERS                                                                                   \
    GEMM_PARAMETERS, int experts, int top_k, const i32 *expert_ids, int x_rows, i64 y_choice_stride,         \
        i64 w_scale_stride
#define GROUPED_CALL (Call{GEMM_PROBLEM, experts, top_k, expert_ids, x_rows, y_choice_stride, w_scale_stride})

} // namespace smf

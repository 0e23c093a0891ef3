// From fp32 sums to y. Every kernel ends here, so a value is scaled, biased and rounded in one way only.
#pragma once

#include "gemm/problem.cuh"

namespace smf {

// Finishes `Count` sums in place; `place(i)` gives the (row, column) of sum i, which may lie outside y.
template <int Count, class Place>
SMF_DEVICE void scale_and_bias(const Problem &p, float (&sums)[Count], Place place) {
    if (kScalesRows && p.x_scale != nullptr) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            sums[i] = __fmul_rn(sums[i], p.x_scale[p.scale_row(min(place(i).x, p.m - 1))]);
        }
    }
    if (kScalesColumns && p.w_scale != nullptr) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            sums[i] = __fmul_rn(sums[i], p.w_scale[min(place(i).y, p.n - 1)]);
        }
    }
    if (p.bias != nullptr) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            sums[i] = __fadd_rn(sums[i], to_float(p.bias[min(place(i).y, p.n - 1)]));
        }
    }
}

SMF_DEVICE bool writes_floats(const Problem &p) {
    return is_same<Out, float> || p.y_f32;
}

// The address of a Run of values in a y that holds T.
template <class Run, class T = Run>
SMF_DEVICE Run *output_at(const Problem &p, int2 at) {
    return reinterpret_cast<Run *>(static_cast<T *>(p.y) + p.y_offset(at.x) + at.y);
}

template <class T, int Count, class Place>
SMF_DEVICE void store_each_as(const Problem &p, const float (&values)[Count], Place place) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        const int2 at = place(i);
        if (at.x < p.m && at.y < p.n) {
            *output_at<T>(p, at) = from_float<T>(values[i]);
        }
    }
}

// Stores value by value: for any alignment and at any edge.
template <int Count, class Place>
SMF_DEVICE void store_each(const Problem &p, const float (&values)[Count], Place place) {
    if (writes_floats(p)) {
        store_each_as<float>(p, values, place);
    } else {
        store_each_as<Out>(p, values, place);
    }
}

} // namespace smf

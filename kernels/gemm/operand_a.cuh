// Loads a warp's A fragments from a stage, one slice of k after another. Packed weights are always A, and are
// unpacked here with one rounding.
#pragma once

#include "gemm/tiling.cuh"

namespace smf {

using FragmentsA = u32[kBlocksA][4];

#if GEMM_UNPACKS
// What one row of w needs for one group, each value in both halves. A scale in f32 is the sum of two.
struct RowScale {
    static constexpr int kShift = Codes::kShift<In>;
    static constexpr bool kIsSplit = is_same<Scale, float>;

    u32 scale = pair_of_powers<In>(kShift), scale_rest, zero;

    // The packer keeps scales below 2, so the shift cannot overflow.
    SMF_DEVICE void set_scale(u32 pair) {
        scale = kShift ? multiply_pair<In>(pair, pair_of_powers<In>(kShift)) : pair;
    }

    SMF_DEVICE void set_scale(float wide) {
        wide = __fmul_rn(wide, __uint_as_float((127 + kShift) << 23));
        scale = pack<In>(wide, wide);
        const float rest = __fsub_rn(wide, to_float(In{u16(scale)}));
        scale_rest = pack<In>(rest, rest);
    }

    SMF_DEVICE u32 unpack(u32 word, int index) const {
        const u32 values = Codes::unpack<In, kHasZeros>(word, index, zero);
        if constexpr (kHasGroups && kIsSplit) {
            return fma_pair<In>(values, scale, multiply_pair<In>(values, scale_rest));
        }
        return kHasGroups || kShift ? multiply_pair<In>(values, scale) : values;
    }
};

struct OperandA {
    static constexpr int kSliceK = kSliceBytes / sizeof(In);
    static constexpr int kChunkSlices = kChunkBytes * 8 / Codes::kBits / kSliceK;

    u32 words[kBlocksA][4]; // two chunks of each of the thread's two rows
    RowScale rows[kBlocksA][2];

    static SMF_DEVICE void load_record(RowScale (&pair)[2], u32 record, int lane) {
        const u32 scales = record + lane / 4 * 2 * sizeof(Scale);
        if constexpr (RowScale::kIsSplit) {
            const float2 both = load_shared<float2>(scales);
            pair[0].set_scale(both.x);
            pair[1].set_scale(both.y);
        } else {
            const u32 both = load_shared<u32>(scales);
            pair[0].set_scale(pick_bytes(both, 0, 0x1010));
            pair[1].set_scale(pick_bytes(both, 0, 0x3232));
        }
        if constexpr (kHasZeros) {
            const u32 both = load_shared<u16>(record + kZerosOffset + lane / 4 * 2);
            pair[0].zero = Codes::prepare_zero<In>(pick_bytes(both, 0, 0x4040));
            pair[1].zero = Codes::prepare_zero<In>(pick_bytes(both, 0, 0x4141));
        }
    }

    SMF_DEVICE void load(FragmentsA &a, u32 stage, int slice, WarpPlace warp) {
        const int chunk = slice / kChunkSlices, pair = slice % kChunkSlices * 2;
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
            if (slice % (2 * kChunkSlices) == 0) {
                w_panel(stage, chunk / WeightPanel::kChunks)
                    .load_a(words[i], warp.a_row(i), chunk % WeightPanel::kChunks, warp.lane);
            }
            if (kHasGroups && slice * kSliceK % kGroup == 0) {
                load_record(rows[i],
                            records_of(stage, warp.a_row(i)) + slice * kSliceK / kGroup * kRecordBytes,
                            warp.lane);
            }
#pragma unroll
            for (int r = 0; r < 4; ++r) {
                a[i][r] = rows[i][r % 2].unpack(words[i][chunk % 2 * 2 + r % 2], pair + r / 2);
            }
        }
    }
};
#else
struct OperandA {
    SMF_DEVICE void load(FragmentsA &a, u32 stage, int slice, WarpPlace warp) {
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
            a_panel(stage, slice / kPanelSlices).load_a(a[i], warp.a_row(i), chunk_of(slice), warp.lane);
        }
    }
};
#endif

} // namespace smf

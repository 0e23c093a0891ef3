// Writes a row of x into the workspace as NVFP4, MXFP4 or MXFP8. One block takes one row.
#pragma once

#include "formats/microscale.cuh"
#include "gemm/stage_row.cuh"

namespace smf {

using GroupScale = STAGE_MICROSCALE;

constexpr bool kCodesAreNibbles = is_same<GroupScale::Code, e2m1x2>;

static_assert(SMF_SCALED_DEPTH_UNIT % (kWarpSize * kRun) == 0, "a warp's lanes must shuffle together");

// `width` counts values, and is a multiple of SMF_SCALED_DEPTH_UNIT. With InTiles the scales of all rows lie
// in tiles, as the weights' do. Without, each row's are consecutive, for a kernel that gathers rows.
template <bool InTiles>
SMF_DEVICE void stage_microscaled_row(const InputRow &row, To *staged, u32 width, void *all_scales,
                                      const float *global_scale) {
    const u32 groups = width / GroupScale::kGroup;
    const u64 own = blockIdx.x;
    u8 *const scales =
        static_cast<u8 *>(all_scales) + (InTiles ? SMF_SCALE_OF_ROW(own, groups) : own * groups);
    for (u32 first = threadIdx.x * kRun; first < width; first += kThreads * kRun) {
        const Run<From> run = row.load_run(first);
        const GroupScale scale(largest_over<GroupScale::kGroup / kRun>(largest_in(run, 0)), global_scale);
        if (first % GroupScale::kGroup == 0) {
            const u32 group = first / GroupScale::kGroup;
            scales[InTiles ? SMF_SCALE_OF_GROUP(group) : group] = u8(scale.byte);
        }
        const auto scaled = [&](int i) { return scale.divide(to_float(run.at[i])); };
        const u64 index = (own * width + first) / kRun;
        if constexpr (kCodesAreNibbles) {
            u32 word = 0;
#pragma unroll
            for (int i = 0; i < kRun; ++i) {
                word |= e2m1_from(scaled(i)) << 4 * i;
            }
            reinterpret_cast<u32 *>(staged)[index] = word;
        } else {
            const auto word = [&](int i) {
                return pack_e4m3(scaled(i), scaled(i + 1)) | pack_e4m3(scaled(i + 2), scaled(i + 3)) << 16;
            };
            reinterpret_cast<uint2 *>(staged)[index] = uint2{word(0), word(4)};
        }
    }
}

} // namespace smf

// The format of weights that a kernel unpacks, from the variant's defines.
#pragma once

#include "formats/unpack.cuh"
#include "gemm/problem.cuh"

namespace smf {

using Codes = GEMM_CODES;
using Scale = GEMM_SCALE;

constexpr bool kHasGroups = GEMM_GROUP > 0;
constexpr int kGroup = kHasGroups ? GEMM_GROUP : SMF_PACKED_LARGEST_GROUP;
constexpr bool kHasZeros = GEMM_ZEROS;
constexpr int kRecordBytes = SMF_PACKED_RECORD_BYTES(int(sizeof(Scale)), kHasZeros);
constexpr int kZerosOffset = SMF_PACKED_BLOCK_ROWS * sizeof(Scale); // in a record

struct PackedWeights {
    const u8 *values;
    i64 row_bytes;
    const u8 *records;
    i64 record_pitch;

    // For kernels without tensor cores. The product is exact unless the scale has over 16 significant bits.
    SMF_DEVICE float at(u32 row, u32 k) const {
        const u32 bit = SMF_FRAGMENT_BIT(Codes::kBits, k);
        const u32 code =
            values[SMF_FRAGMENT_ROW(row) * row_bytes + bit / 8] >> bit % 8 & ((1 << Codes::kBits) - 1);
        const u8 *record = records + row / SMF_PACKED_BLOCK_ROWS * record_pitch + k / kGroup * kRecordBytes;
        const u32 place = row % SMF_PACKED_BLOCK_ROWS;
        const float centred =
            __fsub_rn(Codes::to_float(code),
                      Codes::to_float(kHasZeros ? record[kZerosOffset + place] : Codes::kSymmetricZero));
        return kHasGroups ? __fmul_rn(centred, to_float(reinterpret_cast<const Scale *>(record)[place]))
                          : centred;
    }
};

// The parameters that follow x's.
#define GEMM_WEIGHT_PARAMETERS const u8 *values, i64 row_bytes, const u8 *records, i64 record_pitch
#define GEMM_WEIGHTS                                                                                         \
    PackedWeights {                                                                                          \
        values, row_bytes, records, record_pitch                                                             \
    }

} // namespace smf

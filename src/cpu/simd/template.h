/* The kernels of every instruction set; see vector.h. No result depends on WIDTH. */
#ifndef SMF_CPU_SIMD_TEMPLATE_H
#define SMF_CPU_SIMD_TEMPLATE_H

#include "ops/activation/simd.h"
#include "ops/attention/simd.h"
#include "ops/convolution/simd.h"
#include "ops/gemm/simd.h"
#include "ops/gemm/simd_packed.h"
#include "ops/latent_attention/simd.h"
#include "ops/recurrence/simd.h"

#define KERNEL_TABLE(set_name, supported)                                                                    \
    {                                                                                                        \
        .name = (set_name), .is_supported = (supported), .panel_rows = PANEL_ROWS,                           \
        .panel_columns = PANEL_COLUMNS, .widen = widen, .dot = dot, .panel = panel,                          \
        .dot_packed = dot_packed, .panels_packed = panels_packed, .transpose = transpose, .attend = attend,  \
        .activate = activate, .multiply_add = multiply_add, .recur = recur,                                  \
        .multiply_lanes = multiply_lanes, .weigh_lanes = weigh_lanes                                         \
    }

#endif

// Reporting a bad index, for smf_context_synchronize to find.
#pragma once

#include "ptx/types.cuh"
#include "report/layout.h"

namespace smf {

SMF_DEVICE void report_index(u64 *report, smf_index_fault fault, u32 index, i32 value) {
    atomicMax(report, u64(SMF_REPORT_MAX_INDEX - index) << SMF_REPORT_INDEX_SHIFT |
                          u64(fault) << SMF_REPORT_FAULT_SHIFT | u32(value));
}

} // namespace smf

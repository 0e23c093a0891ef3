// The entry of a latent attention kernel.
//
//   SPARSE   whether each token has a list of keys
#pragma once

#include "latent_attention/batch.cuh"

namespace smf {

constexpr bool kSparse = SPARSE;

#define SMF_KERNEL_ARGUMENTS(X)                                                                              \
    SMF_LATENT_ARGUMENTS(X) SMF_LATENT_OUTPUT_ARGUMENTS(X) SMF_LATENT_DERIVED_ARGUMENTS(X)

// Defines the kernel, which gives its call to RUN.
#define SMF_LATENT_KERNEL(THREADS, RUN)                                                                      \
    extern "C" __global__ void __launch_bounds__(THREADS, 1)                                                 \
        SMF_ENTRY(SMF_PARAMETERS_OF(SMF_KERNEL_ARGUMENTS)) {                                                 \
        LatentCall call = {};                                                                                \
        SMF_KERNEL_ARGUMENTS(SMF_ASSIGN)                                                                     \
        call.begin();                                                                                        \
        RUN(call);                                                                                           \
    }

} // namespace smf

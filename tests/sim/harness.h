// Runs small hand-written kernels through the simulator's Driver API.
#ifndef SMF_TESTS_SIM_HARNESS_H
#define SMF_TESTS_SIM_HARNESS_H

#include "control.h"
#include "support/list.h"
#include "support/support.h"

#include <cuda.h>

enum {
    DATA_WORDS = 4096,
    SHARED_BYTES = 8192
};

#define ASSERT_CU(call) ASSERT_CU_FAILS(call, CUDA_SUCCESS, "")
#define ASSERT_CU_FAILS(call, code, message_part) assert_result(call, code, message_part, __FILE__, __LINE__)
void assert_result(CUresult got, CUresult expected, const char *message_part, const char *file, int line);

// A fresh, quiet simulator. The last two also make device 0's primary context current.
void configure(smf_sim_settings settings);
void start_with(smf_sim_settings settings);
void start_device(const char *devices);

// A module with the kernel `test`. Besides unused %p, %h (16 bits), %r, %f and %rd registers, the body has:
//   %t      the thread's x index        %s      dynamic shared memory (%own: its word for this thread)
//   %data   the first parameter         %slot   its word for this thread
//   %map    the second parameter, a tensor map, as a generic address
const char *module_text(const char *target, const char *body);
CUfunction load_kernel(const char *text);

// What `run_kernel` launches. The data holds the numbers 0, 1, 2… as words unless `input` is given.
typedef struct trial {
    const char *body;
    unsigned threads; // 32 if 0
    unsigned blocks;  // 1 if 0
    unsigned cluster;
    const char *target; // sm_90a if NULL
    const char *tuning; // directives before the kernel's body
    uint64_t seed;
    uint32_t workers; // 1 if 0
    uint64_t sample;
    const uint32_t *input;
    void (*make_map)(CUtensorMap *map, CUdeviceptr data);
} trial;

typedef struct trial_result {
    CUresult code;
    uint32_t data[DATA_WORDS];
} trial_result;

// On a fresh H100, or the target's card if that is newer. The result lasts until the next call.
const trial_result *run_kernel(trial wanted);

// The same, and it must succeed.
const uint32_t *run_for_data(trial wanted);

// Runs the body twice for each of several seeds. As written it must pass with no warning. Without the part
// between << and >> it must fail, at one of the lines marked "// here".
void assert_caught(trial wanted, CUresult code, const char *message_part);

// The data as 64 rows of 64 words, in boxes of 8 rows of 32 words with the 128-byte swizzle.
void make_square_map(CUtensorMap *map, CUdeviceptr data);

// The line of module_text(body) on which a place in the body lies.
unsigned line_of(const char *body, const char *place);

// Pieces of bodies. The mbarrier is the last word of shared memory.
#define MBARRIER "[%s+8184]"
#define INIT_MBARRIER(count)                                                                                 \
    "setp.eq.u32 %p7, %t, 0;\n@%p7 mbarrier.init.shared.b64 " MBARRIER ", " #count ";\n"
#define AWAIT_MBARRIER(parity)                                                                               \
    "{ retry: mbarrier.try_wait.parity.shared.b64 %p6, " MBARRIER ", " #parity "; @!%p6 bra retry; }"
#define EXPECT_BYTES(bytes) "@%p7 mbarrier.arrive.expect_tx.shared.b64 _, " MBARRIER ", " #bytes ";\n"
#define TMA_LOAD(x, y)                                                                                       \
    "@%p7 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%map, {" #x     \
    ", " #y "}], " MBARRIER
#define TMA_STORE(x, y)                                                                                      \
    "@%p7 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {" #x ", " #y "}], [%s];"
#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"

#endif

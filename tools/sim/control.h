// What libsmforge-sim.so exports besides the CUDA Driver API: its settings, and what it saw. This header is
// not installed: it serves the tools of the same release, and may change in the next.
//
// Like a driver, the simulator has one state per process. Open the library with dlopen, call
// smf_sim_control_load, and keep the handle open for as long as the settings should last.
// Launches run inside cuLaunchKernel. A kernel fault is returned by that call and, as on a real
// driver, by every later call in the context, until the context is reset or fully released.
#ifndef SMF_TOOLS_SIM_CONTROL_H
#define SMF_TOOLS_SIM_CONTROL_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Every byte of global and shared memory holds this until written: a NaN in every float type.
#define SMF_SIM_POISON 0xFF
// What track_stores holds for a byte that was written; the others have 0.
#define SMF_SIM_STORED 1

// All that can be set, with the variable that gives its first value and its default.
typedef struct smf_sim_settings {
    // SMFORGE_SIM_DEVICES: catalogue names, sm_XY or saved probes, with commas between. Empty or
    // NULL means no device. The text is copied.
    const char *devices;
    // SMFORGE_SIM_SM_COUNT (0): if not 0, every device reports this many SMs.
    uint32_t sm_count;
    // SMFORGE_SIM_DRIVER_VERSION ("13.0"): as cuDriverGetVersion gives it, 12040 for 12.4. 0 is the default.
    uint32_t driver_version;
    // SMFORGE_SIM_SEED (0): fixes the order of blocks and warps, and the sampled blocks.
    uint64_t seed;
    // SMFORGE_SIM_THREADS (0): worker threads for a launch; 0 means one per available core.
    uint32_t threads;
    // SMFORGE_SIM_FAIL: calls that fail, as NAME=CODE (every call) or NAME#N=CODE (the Nth from now,
    // counting from 1), with commas between: "cuInit=34,cuMemAlloc#2=2". Names have no _v2.
    const char *failures;
    // SMFORGE_SIM_QUIET (false): do not print faults and warnings on standard error.
    bool quiet;
} smf_sim_settings;

typedef struct smf_sim_counters {
    uint64_t instructions;     // counted once per warp
    uint64_t mma_instructions; // mma.sync, wgmma once per warp, and tcgen05.mma once even for a pair
    uint64_t mma_products;
    uint64_t global_read_bytes;   // as requested, by loads, cp.async and TMA
    uint64_t global_read_sectors; // distinct 32-byte sectors of each request, summed
    uint64_t global_write_bytes;
    uint64_t global_write_sectors;
    uint64_t shared_requests;
    uint64_t shared_bank_conflicts; // passes beyond the fewest that the access width allows
    uint64_t local_bytes;
    uint64_t tensor_memory_read_bytes;  // by tcgen05.ld
    uint64_t tensor_memory_write_bytes; // by tcgen05.st and tcgen05.cp
} smf_sim_counters;

// One instruction that touched memory or a tensor core.
typedef struct smf_sim_line {
    uint32_t line;
    uint32_t loop_depth; // 0 outside every loop
    bool in_mma_loop;    // its innermost loop also holds an MMA: a main loop
    smf_sim_counters counters;
} smf_sim_line;

// One allocation that a launch touched.
typedef struct smf_sim_traffic {
    uint64_t address; // as cuMemAlloc returned it
    uint64_t size;
    uint64_t read_bytes;
    uint64_t unique_read_bytes; // in whole sectors
    uint64_t write_bytes;
} smf_sim_traffic;

// How the model of one architecture's tensor cores is known.
typedef enum smf_sim_rounding {
    SMF_SIM_ROUNDING_NONE,      // there is no such instruction
    SMF_SIM_ROUNDING_ASSUMED,   // taken from a related architecture
    SMF_SIM_ROUNDING_PUBLISHED, // from the papers, with no recording to test against
    SMF_SIM_ROUNDING_RECORDED,  // matches results recorded on that hardware
} smf_sim_rounding;

// Each has a rounding model of its own, as nothing shows that two of them round alike.
typedef enum smf_sim_mma {
    SMF_SIM_MMA_SYNC,
    SMF_SIM_WGMMA,
    SMF_SIM_TCGEN05,
    SMF_SIM_SCALED_MMA_SYNC, // with .block_scale
} smf_sim_mma;

typedef struct smf_sim_launch {
    const char *kernel;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes; // static and dynamic
    bool faulted;
    uint64_t blocks_run;
    const uint64_t *sampled_blocks; // blocks_run ascending linear indices; NULL when all ran
    smf_sim_counters total;
    smf_sim_counters in_loops;
    smf_sim_counters in_mma_loops;
    const smf_sim_line *lines;
    size_t line_count;
    const smf_sim_traffic *traffic;
    size_t traffic_count;
    smf_sim_rounding rounding; // the weakest evidence for the floating-point MMAs that ran
} smf_sim_launch;

// X(result, name, parameters); each is exported as smf_sim_NAME. Texts and records that these
// return stay valid until the next clear_log, configure or reset.
#define SMF_SIM_CONTROL_FUNCTIONS(X)                                                                         \
    /* The settings in force. */                                                                             \
    X(void, get_settings, (smf_sim_settings * settings))                                                     \
    /* Applies all settings; on a bad one returns false and last_error says why. A change of */              \
    /* devices or sm_count destroys every context, so make it before opening the driver. */                  \
    X(bool, configure, (const smf_sim_settings *settings))                                                   \
    /* Destroys every context and the log, and reads the environment again. */                               \
    X(void, reset, (void))                                                                                   \
    /* From now on a grid of more than `limit` blocks runs only that many: the first, the */                 \
    /* last and seeded ones, in whole clusters. 0 runs all. */                                               \
    X(void, sample_blocks, (uint64_t limit))                                                                 \
    /* From now on, notes which bytes of the allocation at the address are written, by any means. */         \
    /* Gives the flag of that byte, among one for each, until it is freed; NULL after a failure. */          \
    X(const uint8_t *, track_stores, (uint64_t address))                                                     \
    /* Why the last call failed, or "". For a fault: kernel, PTX line, block and thread. */                  \
    X(const char *, last_error, (void))                                                                      \
    /* Distinct warnings, oldest first; NULL past the end. */                                                \
    X(const char *, warning_at, (size_t index))                                                              \
    /* Launches since clear_log, oldest first; NULL past the end. The first 1024 are kept. */                \
    X(const smf_sim_launch *, launch_at, (size_t index))                                                     \
    X(void, clear_log, (void))                                                                               \
    /* For a compute capability such as 86, and 16-bit or 8-bit operands. */                                 \
    X(smf_sim_rounding, rounding_evidence, (int compute_capability, int operand_bits))                       \
    /* The same for one instruction. The bits are 32 for tf32, 8 for padded fp4 and 4 for packed. */         \
    X(smf_sim_rounding, mma_evidence, (int compute_capability, smf_sim_mma instruction, int operand_bits))   \
    /* Calls of an entry point (no _v2) since the start, or since failures were last set. */                 \
    X(uint64_t, call_count, (const char *name))                                                              \
    /* Allocations, modules, streams and events not yet freed, for leak checks. */                           \
    X(size_t, live_objects, (void))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
#define SMF_SIM_DECLARE(result, name, parameters) result smf_sim_##name parameters;
SMF_SIM_CONTROL_FUNCTIONS(SMF_SIM_DECLARE)
#undef SMF_SIM_DECLARE

typedef struct smf_sim_control {
#define SMF_SIM_FIELD(result, name, parameters) result(*name) parameters;
    SMF_SIM_CONTROL_FUNCTIONS(SMF_SIM_FIELD)
#undef SMF_SIM_FIELD
} smf_sim_control;
// NOLINTEND(bugprone-macro-parentheses)

static inline bool smf_sim_find(void *library, const char *symbol, void *function_pointer) {
    void *address = dlsym(library, symbol);
    memcpy(function_pointer, (const void *)&address, sizeof address);
    return address != NULL;
}

// Fills `control` from a dlopen handle. False if the library is not the simulator.
static inline bool smf_sim_control_load(void *library, smf_sim_control *control) {
    bool found = true;
#define SMF_SIM_LOAD(result, name, parameters)                                                               \
    found &= smf_sim_find(library, "smf_sim_" #name, (void *)&control->name);
    SMF_SIM_CONTROL_FUNCTIONS(SMF_SIM_LOAD)
#undef SMF_SIM_LOAD
    return found;
}

#endif

// A PTX module, decoded once into the form that warps execute.
#ifndef SMF_SIM_PTX_PROGRAM_H
#define SMF_SIM_PTX_PROGRAM_H

#include "ptx/limits.h"
#include "ptx/types.h"
#include "support/list.h"
#include "support/report.h"

enum {
    SIM_LANES = 32
};
#define SIM_ALL_LANES 0xFFFFFFFFU

typedef struct sim_warp sim_warp;
typedef struct sim_instruction sim_instruction;

typedef enum sim_step {
    SIM_NEXT,
    SIM_BRANCH,        // the lanes go to the instruction's target
    SIM_BRANCH_CHOSEN, // only the warp's chosen_lanes do
    SIM_EXIT,          // the lanes end
    SIM_BLOCKED,       // run this instruction again once something has changed
    SIM_FAULT,
} sim_step;

// Executes an instruction for the lanes in `mask`, which is never empty.
typedef sim_step sim_handler(sim_warp *warp, const sim_instruction *instruction, uint32_t mask);

// Every operand is a register: constants and special registers are read-only ones.
typedef struct sim_operand {
    int64_t displacement; // of an address
    uint32_t at;          // while decoding, a register's number; then its word offset in a warp's file
    uint8_t bits;         // 1 for a predicate, which is one word with a bit per lane
    bool written;
    bool negated;
} sim_operand;

// What analyses need to know of an instruction.
enum {
    SIM_IS_BRANCH = 1 << 0,
    SIM_IS_EXIT = 1 << 1,
    SIM_IS_LEADER = 1 << 2, // starts a basic block
    SIM_IS_MOVE = 1 << 3,
    SIM_IS_MMA = 1 << 4,
    SIM_IS_WGMMA = 1 << 5,
    SIM_IS_COUNTED = 1 << 6, // has counters of its own
    SIM_IS_IN_MMA_LOOP = 1 << 7,
    SIM_IS_GUARDED = 1 << 8,
    SIM_IS_LOOSE_MUL = 1 << 9, // has no rounding modifier, so ptxas may fuse it
    SIM_IS_LOOSE_ADD = 1 << 10,
    SIM_IS_MBARRIER_INIT = 1 << 11,
    SIM_IS_ATOMIC = 1 << 12,
    SIM_USES_WGMMA_REGISTER = 1 << 13,
    SIM_IS_SETMAXNREG = 1 << 14,
    SIM_IS_TCGEN05 = 1 << 15,
    SIM_IS_TMEM_ALLOC = 1 << 16,
};

struct sim_instruction {
    sim_handler *run;
    sim_operand *operands; // in the order of the text
    uint32_t guard;        // as sim_operand.at
    uint32_t guard_flip;   // all ones for @!p
    uint32_t traits;
    uint16_t operand_count;
    uint16_t options; // this and the next six mean what the instruction's decoder says
    uint16_t count;
    uint8_t type;
    uint8_t source_type;
    uint8_t space;
    uint8_t mode;
    uint8_t rounding;
    uint8_t loop_depth;
    uint32_t target; // of a branch; for a counted instruction, the index of its counters
    uint32_t rank;   // parted lanes run lowest rank first, so that they meet again early
    uint32_t line;
    uint32_t first_operand;
};

// X(constant, spelling). Those with three dimensions come first, as x, y, z.
#define SIM_SPECIAL_TRIPLE(X, constant, spelling)                                                            \
    X(constant##_X, spelling ".x") X(constant##_Y, spelling ".y") X(constant##_Z, spelling ".z")
#define SIM_SPECIALS(X)                                                                                      \
    SIM_SPECIAL_TRIPLE(X, TID, "%tid")                                                                       \
    SIM_SPECIAL_TRIPLE(X, NTID, "%ntid")                                                                     \
    SIM_SPECIAL_TRIPLE(X, CTAID, "%ctaid")                                                                   \
    SIM_SPECIAL_TRIPLE(X, NCTAID, "%nctaid")                                                                 \
    SIM_SPECIAL_TRIPLE(X, CLUSTERID, "%clusterid")                                                           \
    SIM_SPECIAL_TRIPLE(X, NCLUSTERID, "%nclusterid")                                                         \
    SIM_SPECIAL_TRIPLE(X, CLUSTER_CTAID, "%cluster_ctaid")                                                   \
    SIM_SPECIAL_TRIPLE(X, CLUSTER_NCTAID, "%cluster_nctaid")                                                 \
    X(CLUSTER_CTARANK, "%cluster_ctarank")                                                                   \
    X(CLUSTER_NCTARANK, "%cluster_nctarank")                                                                 \
    X(LANEID, "%laneid")                                                                                     \
    X(WARPID, "%warpid")                                                                                     \
    X(SMID, "%smid")                                                                                         \
    X(NSMID, "%nsmid")                                                                                       \
    X(LANEMASK_EQ, "%lanemask_eq")                                                                           \
    X(LANEMASK_LT, "%lanemask_lt")                                                                           \
    X(LANEMASK_LE, "%lanemask_le")                                                                           \
    X(LANEMASK_GT, "%lanemask_gt")                                                                           \
    X(LANEMASK_GE, "%lanemask_ge")                                                                           \
    X(DYNAMIC_SMEM_SIZE, "%dynamic_smem_size")

typedef enum sim_special {
#define SIM_SPECIAL_CONSTANT(constant, spelling) SIM_##constant,
    SIM_SPECIALS(SIM_SPECIAL_CONSTANT)
#undef SIM_SPECIAL_CONSTANT
    SIM_SPECIAL_COUNT
} sim_special;

typedef enum sim_role {
    SIM_VARIABLE,
    SIM_CONSTANT,
    SIM_SPECIAL,
    SIM_SHARED_ADDRESS, // `value`, in the block's own shared memory
    SIM_DYNAMIC_SHARED, // the start of dynamic shared memory, plus `value`
} sim_role;

typedef struct sim_register {
    uint64_t value; // a constant, or a sim_special
    uint32_t at;
    uint8_t bits;
    uint8_t role;
} sim_register;

typedef struct sim_parameter {
    uint32_t offset;
    uint32_t size;
} sim_parameter;

typedef struct sim_module sim_module;

typedef struct sim_kernel {
    char *name;
    const sim_module *module;
    SIM_LIST(sim_instruction) code;
    SIM_LIST(sim_operand) operands;
    SIM_LIST(sim_register) presets; // the read-only registers
    SIM_LIST(sim_parameter) parameters;
    uint32_t parameter_bytes;
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_start;
    uint32_t local_bytes;
    // A warp's file holds the operands of wgmma, then the other variables, then the presets.
    uint32_t wgmma_words;
    uint32_t variable_words;
    uint32_t register_words;
    uint32_t counted_instructions;
    uint32_t traits;           // of all its instructions together
    uint32_t contraction_line; // the first add that ptxas may fuse with a mul, or 0
    uint32_t max_threads[3];   // zeros where the directive is absent
    uint32_t required_threads[3];
    uint32_t required_cluster[3];
    uint32_t max_registers;
    uint32_t least_blocks;       // .minnctapersm
    uint32_t largest_setmaxnreg; // 0 without that instruction
    uint32_t cta_group;          // of its tcgen05 instructions, or 0
} sim_kernel;

struct sim_module {
    unsigned version; // 87 for PTX ISA 8.7
    unsigned target;  // 90 for sm_90a
    char suffix;      // 'a', 'f' or 0
    SIM_LIST(sim_kernel) kernels;
    SIM_LIST(uint8_t) constants; // the variables in .const and .global, which are all read-only here
};

// Reads .version and .target only, so that they can be judged before the rest.
bool sim_module_read_header(sim_module *module, const char *text, sim_error *error);

// Free the module whether this succeeds or not. It must not move afterwards.
bool sim_module_parse(sim_module *module, const char *text, sim_error *error);
void sim_module_free(sim_module *module);

#endif

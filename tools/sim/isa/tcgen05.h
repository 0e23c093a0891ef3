// What the tcgen05 instructions share. Each does its work when it is issued; the checkers then keep everyone
// from its memory until the commit or the wait.
#ifndef SMF_SIM_ISA_TCGEN05_H
#define SMF_SIM_ISA_TCGEN05_H

#include "check/race.h"
#include "check/tensor_memory.h"
#include "isa/matrix.h"
#include "tensor/product.h"

// Faults as an illegal instruction of the lane that issued the mma or cp, and gives false.
#define SIM_ILLEGAL(warp, ...)                                                                               \
    (sim_fault(warp, (warp)->tmem_user.issuing_lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, __VA_ARGS__), false)

// The blocks that an instruction works on: the warp's own, or its pair with the even one first.
typedef struct sim_cta_group {
    sim_block *blocks;
    uint32_t count;
} sim_cta_group;

// tcgen05.c
void sim_need_cta_group(sim_parser *parser);
bool sim_find_cta_group(sim_warp *warp, unsigned lane, sim_cta_group *group);

// Starts an mma or cp, which one thread issues. False after a fault.
bool sim_tcgen05_issue(sim_warp *warp, uint32_t mask, sim_cta_group *group);

// For an instruction of the whole warp, whose lanes must agree on the operand. False after a fault.
bool sim_uniform_operand(sim_warp *warp, const sim_operand *operand, uint64_t *value);

static inline void sim_bind_tmem_address(sim_parser *parser) {
    sim_bind_address(parser, SIM_SHARED, 0);
}

// tcgen05_alloc.c, tcgen05_move.c and tcgen05_mma.c
void sim_decode_tmem_alloc(sim_parser *parser);
void sim_decode_tmem_dealloc(sim_parser *parser);
void sim_decode_tmem_relinquish(sim_parser *parser);
void sim_decode_tmem_load(sim_parser *parser);
void sim_decode_tmem_store(sim_parser *parser);
void sim_decode_tmem_copy(sim_parser *parser);
void sim_decode_tcgen05_mma(sim_parser *parser);

// tcgen05_descriptors.c
typedef struct sim_granule {
    uint32_t words[SIM_GRANULE / 4];
} sim_granule;

// How a matrix lies in shared memory.
typedef struct sim_matrix_form {
    uint32_t value_bytes; // after any padded values are spread
    uint32_t padded_bits; // 4 or 6 if 16 such values start each granule; else 0
    bool transposed;      // M or N is the contiguous dimension, not K
} sim_matrix_form;

// Reads one or two granules of k for each row, into granules[half * rows + row]. False after a fault.
bool sim_read_matrix(sim_warp *warp, sim_block *block, uint64_t descriptor, sim_matrix_form form,
                     uint32_t rows, uint32_t halves, sim_granule *granules);

typedef enum sim_mma_kind {
    SIM_KIND_F16,
    SIM_KIND_TF32,
    SIM_KIND_F8F6F4,
    SIM_KIND_I8,
    SIM_KIND_MXF8F6F4,
    SIM_KIND_MXF4,
    SIM_KIND_MXF4NVF4
} sim_mma_kind;

// What an instruction descriptor says.
typedef struct sim_mma_description {
    uint32_t m, n, k;
    sim_product product;
    uint32_t negation; // the bits of a word of A to flip
    struct sim_mma_input {
        const sim_format *format;
        bool is_signed;
        sim_matrix_form form;
        uint32_t scale_id;
    } a, b;
} sim_mma_description;

// False after a fault.
bool sim_describe_mma(sim_warp *warp, sim_mma_kind kind, uint32_t scale_count, uint32_t descriptor,
                      sim_mma_description *mma);

#endif

// mma.sync with a .kind, on sm_120 and sm_121: fp8, fp6 and fp4, with or without block scales.
#include "isa/matrix.h"

#include "tensor/product.h"

enum {
    F8F6F4,
    MXF8F6F4,
    MXF4,
    MXF4NVF4
};

// Where the operands start. Scales come as a register, a byte selector and a thread selector.
enum {
    A = 4,
    B = 8,
    C = 10,
    A_SCALES = 14,
    B_SCALES = 17
};

enum {
    HAS_UE4M3_SCALES = 1 // in the options; the count is the number of scales in a row
};

// Thread t of a quad gives the scales of B's column. For A, thread 2t gives the upper row's, and the next
// the lower row's.
static bool select_scales(sim_warp *warp, unsigned operand, unsigned half, uint32_t scales[8]) {
    const sim_operand *operands = &warp->current->operands[operand];
    unsigned count = warp->current->count;
    unsigned threads = operand == A_SCALES ? 2 : 1;
    for (unsigned quad = 0; quad < 8; quad++) {
        unsigned first = 4 * quad;
        uint32_t byte = sim_words(warp, &operands[1])[first];
        uint32_t thread = sim_words(warp, &operands[2])[first];
        if (byte >= 4 || byte % count || thread * threads >= 4) {
            sim_fault(
                warp, first, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                "the selector {%u, %u} of %c's scales is out of range: the byte must be a multiple of %u "
                "below 4, and the thread below %u",
                byte, thread, operand == A_SCALES ? 'A' : 'B', count, 4 / threads);
            return false;
        }
        scales[quad] = sim_words(warp, &operands[0])[first + thread * threads + half] >> 8 * byte;
    }
    return true;
}

static sim_step multiply(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step != SIM_NEXT) {
        return step;
    }
    const sim_operand *operands = instruction->operands;
    bool is_scaled = instruction->count > 0;
    unsigned bits = instruction->count > 1 ? 4 : 8;
    const sim_product product = {
        sim_model_of(warp, is_scaled ? SMF_SIM_SCALED_MMA_SYNC : SMF_SIM_MMA_SYNC, bits), instruction->count,
        .has_ue4m3_scales = instruction->options & HAS_UE4M3_SCALES};
    sim_packed_factor b = {{sim_words(warp, &operands[B]), sim_words(warp, &operands[B + 1])},
                           .format = sim_types[instruction->source_type].format};
    if (!product.model || (is_scaled && !select_scales(warp, B_SCALES, 0, b.scales))) {
        return SIM_FAULT;
    }
    sim_factor rows, columns;
    sim_factor_set(&columns, &product, &b, true);
    sim_fragment sums[4];
    for (unsigned i = 0; i < 4; i++) {
        memcpy(sums[i].words, sim_words(warp, &operands[C + i]), sizeof sums[i].words);
    }
    for (size_t half = 0; half < 2; half++) {
        sim_packed_factor a = {
            {sim_words(warp, &operands[A + half]), sim_words(warp, &operands[A + 2 + half])},
            .format = sim_types[instruction->type].format};
        if (is_scaled && !select_scales(warp, A_SCALES, (unsigned)half, a.scales)) {
            return SIM_FAULT;
        }
        sim_factor_set(&rows, &product, &a, false);
        sim_product_add(&product, &rows, &columns,
                        (sim_tile){sums[2 * half].words, sums[2 * half + 1].words});
    }
    for (unsigned i = 0; i < 4; i++) {
        sim_set_words(warp, &operands[i], sums[i].words, SIM_ALL_LANES);
    }
    sim_count_mma(warp, 8, 256 / bits);
    return SIM_NEXT;
}

static void decode_scales(sim_parser *parser, int kind) {
    sim_instruction *instruction = &parser->instruction;
    sim_need(parser, "block_scale");
    if (kind == MXF4NVF4) {
        instruction->count = sim_need_any(parser, "scale_vec::2X scale_vec::4X") ? 4 : 2;
    } else {
        sim_take(parser, kind == MXF4 ? "scale_vec::2X" : "scale_vec::1X");
        instruction->count = kind == MXF4 ? 2 : 1;
    }
    instruction->options =
        sim_need_any(parser, instruction->count == 4 ? "ue8m0 ue4m3" : "ue8m0") ? HAS_UE4M3_SCALES : 0;
    sim_need_version(parser, instruction->count == 4 && !instruction->options ? 91 : 0);
    for (unsigned operand = 0; operand < 2; operand++) {
        sim_bind_source(parser, SIM_B32);
        sim_bind(parser, SIM_U16, 2, SIM_READ);
    }
}

bool sim_decode_mma_kind(sim_parser *parser) {
    int kind = sim_take_any(parser, "kind::f8f6f4 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
    if (kind < 0) {
        return false;
    }
    sim_instruction *instruction = &parser->instruction;
    uint32_t fp8_types = SIM_ONLY(E4M3) | SIM_ONLY(E5M2);
    uint32_t types = SIM_ONLY(E2M1) | (kind >= MXF4 ? 0 : fp8_types | SIM_ONLY(E3M2) | SIM_ONLY(E2M3));
    sim_need(parser, kind >= MXF4 ? "m16n8k64" : "m16n8k32");
    sim_refuse_any(parser, "f16");
    sim_need_type(parser, SIM_ONLY(F32));
    instruction->type = (uint8_t)sim_need_type(parser, types);
    instruction->source_type = (uint8_t)sim_need_type(parser, types);
    sim_need_type(parser, SIM_ONLY(F32));
    if (kind == F8F6F4 && (fp8_types >> instruction->type & fp8_types >> instruction->source_type & 1)) {
        sim_need_family(parser, 10, 12, "sm_100 to sm_121"); // as ptxas has it
    } else {
        sim_need_family(parser, 12, 12, "sm_120 or sm_121");
        sim_need_version(parser, 87);
    }
    sim_bind(parser, SIM_F32, 4, SIM_WRITE);
    sim_bind(parser, SIM_B32, 4, SIM_READ);
    sim_bind(parser, SIM_B32, 2, SIM_READ);
    sim_bind(parser, SIM_F32, 4, SIM_READ);
    if (kind != F8F6F4) {
        decode_scales(parser, kind);
    }
    instruction->traits |= SIM_IS_MMA | SIM_IS_COUNTED;
    instruction->run = multiply;
    return true;
}

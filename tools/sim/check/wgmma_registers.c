// A register has two marks, each a number and below it a bit that says whether it is written: the time of the
// wgmma that last used it, and how many fences had passed when another instruction last did.
#include "check/warpgroup.h"

enum {
    IS_WRITTEN = 1
};

static sim_register_marks *marks_of(const sim_warp *warp, const sim_operand *operand) {
    return &warp->wgmma_marks[operand->at / SIM_LANES];
}

static uint32_t make_mark(uint32_t number, const sim_operand *operand) {
    return number << 1 | (operand->written ? IS_WRITTEN : 0);
}

static uint32_t unfinished_mark(const sim_warp *warp, const sim_operand *operand) {
    uint32_t mark = operand->bits == 1 ? 0 : marks_of(warp, operand)->in_flight;
    return mark >> 1 > warp->reached[SIM_WGMMA] ? mark : 0;
}

bool sim_claim_wgmma_registers(sim_warp *warp, const sim_operand *operands, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        sim_register_marks *marks = marks_of(warp, &operands[i]);
        if (marks->touched >> 1 == warp->wgmma_fences &&
            (operands[i].written || (marks->touched & IS_WRITTEN))) {
            sim_fault(warp, 0, CUDA_ERROR_LAUNCH_FAILED, "missing fence: no wgmma.fence comes %s",
                      warp->wgmma_fences
                          ? "between this wgmma and another instruction that uses its registers"
                          : "before the first wgmma");
            return false;
        }
        marks->in_flight = make_mark(warp->groups[SIM_WGMMA].open_time, &operands[i]);
    }
    warp->wgmma_in_flight = true;
    return true;
}

static void note_touches(const sim_warp *warp, const sim_instruction *instruction) {
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        const sim_operand *operand = &instruction->operands[i];
        if (operand->at < warp->cluster->grid->kernel->wgmma_words) {
            sim_register_marks *marks = marks_of(warp, operand);
            marks->touched = (uint32_t)sim_max(marks->touched, make_mark(warp->wgmma_fences, operand));
        }
    }
}

// Compilers copy accumulators about between wgmmas, and ptxas removes the copies. So a move is no
// use of a result: it only passes the mark on.
static void pass_marks_on(const sim_warp *warp, const sim_instruction *move) {
    uint32_t newest = 0;
    for (unsigned i = move->operand_count; i-- > 0;) {
        const sim_operand *operand = &move->operands[i];
        uint32_t mark = unfinished_mark(warp, operand);
        if (!operand->written && (mark & IS_WRITTEN)) {
            newest = (uint32_t)sim_max(newest, mark);
        } else if (operand->written && operand->bits > 1) {
            marks_of(warp, operand)->in_flight = newest;
        }
    }
}

bool sim_check_wgmma_registers(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    if (instruction->traits & SIM_IS_MOVE) {
        pass_marks_on(warp, instruction);
        return true;
    }
    if (!(instruction->traits & SIM_IS_WGMMA)) {
        note_touches(warp, instruction);
    }
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        const sim_operand *operand = &instruction->operands[i];
        uint32_t mark = unfinished_mark(warp, operand);
        if (!mark || (operand->written ? instruction->traits & SIM_IS_WGMMA : !(mark & IS_WRITTEN))) {
            continue;
        }
        if (operand->written && operand->at >= warp->cluster->grid->kernel->wgmma_words) {
            marks_of(warp, operand)->in_flight = 0; // a dead copy's place, now another register's
            continue;
        }
        sim_fault(warp, sim_first_lane(mask), CUDA_ERROR_LAUNCH_FAILED,
                  "%s before its wait (wgmma.wait_group)",
                  operand->written ? "write to a register of a wgmma" : "read of a wgmma result");
        return false;
    }
    return true;
}

#include "check/warpgroup.h"

enum {
    REGISTERS_PER_SM = 65536,
    REGISTER_STEP = 8
};

// What ptxas gives a thread of a kernel with setmaxnreg. Without launch bounds it drops that instruction.
static uint32_t registers_at_entry(const sim_kernel *kernel) {
    uint64_t threads =
        sim_volume(kernel->required_threads[0] ? kernel->required_threads : kernel->max_threads);
    uint64_t resident =
        sim_round_up(threads, (uint64_t)SIM_WARPGROUP_WARPS * SIM_LANES) * kernel->least_blocks;
    if (kernel->max_registers || resident == 0) {
        return kernel->max_registers;
    }
    return (uint32_t)sim_min(REGISTERS_PER_SM / resident / REGISTER_STEP * REGISTER_STEP,
                             kernel->largest_setmaxnreg);
}

static sim_warpgroup *warpgroup_of(const sim_warp *warp) {
    return &warp->block->warpgroups[warp->index / SIM_WARPGROUP_WARPS];
}

void sim_warpgroups_start(sim_block *block) {
    const sim_cluster *cluster = block->warps->cluster;
    block->spare_registers = 0;
    for (sim_warp *warp = block->warps; warp < block->warps + cluster->warps_per_block; warp++) {
        warp->register_limit = registers_at_entry(cluster->grid->kernel);
        warp->warpgroup_steps = warpgroup_of(warp)->count = 0;
        warpgroup_of(warp)->holds_back = false;
    }
}

// Notes an instruction that no other warp has come to yet.
static sim_step lead(sim_warp *warp, struct sim_warpgroup_step step) {
    sim_warpgroup *group = warpgroup_of(warp);
    uint32_t first = warp->index - warp->index % SIM_WARPGROUP_WARPS;
    if (first + SIM_WARPGROUP_WARPS > warp->cluster->warps_per_block) {
        return sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "this instruction needs a whole warpgroup of 128 threads");
    }
    for (uint32_t i = first; i < first + SIM_WARPGROUP_WARPS; i++) {
        const sim_warp *other = &warp->block->warps[i];
        if (!other->live) {
            return sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                             "divergent warpgroup: warp %u exited without this instruction", i);
        }
        if (group->count - other->warpgroup_steps == SIM_WARPGROUP_LAG) {
            group->holds_back = true;
            return sim_block_on(warp, SIM_AWAITS_WARPGROUP);
        }
    }
    group->steps[group->count++ % SIM_WARPGROUP_LAG] = step;
    return SIM_NEXT;
}

// Triton gives the warps of one warpgroup equal setmaxnreg instructions at different lines.
static bool are_alike(const sim_instruction *a, const sim_instruction *b) {
    return a == b ||
           ((a->traits & b->traits & SIM_IS_SETMAXNREG) && a->count == b->count && a->mode == b->mode);
}

static sim_step follow(sim_warp *warp, struct sim_warpgroup_step step) {
    sim_warpgroup *group = warpgroup_of(warp);
    const struct sim_warpgroup_step *noted = &group->steps[warp->warpgroup_steps % SIM_WARPGROUP_LAG];
    if (!are_alike(noted->instruction, step.instruction)) {
        return sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "divergent warpgroup: another of its warps executes line %u in place of this one",
                         noted->instruction->line);
    }
    if (memcmp(noted->descriptors, step.descriptors, sizeof step.descriptors) != 0) {
        return sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "the warps of a warpgroup give wgmma different descriptors");
    }
    warp->cluster->events += group->holds_back;
    group->holds_back = false;
    return SIM_NEXT;
}

sim_step sim_converge_warpgroup(sim_warp *warp, uint32_t mask, const uint64_t *descriptors) {
    sim_step result = sim_converge_whole_warp(warp, mask);
    if (result != SIM_NEXT) {
        return result;
    }
    struct sim_warpgroup_step step = {.instruction = warp->current};
    if (descriptors) {
        memcpy(step.descriptors, descriptors, sizeof step.descriptors);
    }
    result = warp->warpgroup_steps == warpgroup_of(warp)->count ? lead(warp, step) : follow(warp, step);
    warp->warpgroup_steps += result == SIM_NEXT;
    return result;
}

sim_step sim_leave_warpgroup(sim_warp *warp) {
    const sim_warpgroup *group = warpgroup_of(warp);
    if (warp->warpgroup_steps == group->count) {
        return SIM_NEXT;
    }
    return sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                     "divergent warpgroup: this warp exits, and another executes line %u",
                     group->steps[warp->warpgroup_steps % SIM_WARPGROUP_LAG].instruction->line);
}

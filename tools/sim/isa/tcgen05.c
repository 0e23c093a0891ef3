// tcgen05: the table of its instructions, and those that order the others.
#include "isa/tcgen05.h"

#include "check/bounds.h"
#include "check/clock.h"

void sim_need_tcgen05(sim_parser *parser) {
    sim_need_family(parser, 10, 11, "sm_100 to sm_110");
}

void sim_need_cta_group(sim_parser *parser) {
    uint32_t count = 1 + sim_need_any(parser, "cta_group::1 cta_group::2");
    if (parser->kernel->cta_group && parser->kernel->cta_group != count) {
        sim_refuse(parser, "a kernel must use one .cta_group throughout");
    }
    parser->kernel->cta_group = count;
}

bool sim_find_cta_group(sim_warp *warp, unsigned lane, sim_cta_group *group) {
    sim_cluster *cluster = warp->cluster;
    uint32_t count = cluster->grid->kernel->cta_group;
    if (cluster->block_count % count) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  ".cta_group::2 needs a cluster with an even number of blocks, not %u",
                  cluster->block_count);
        return false;
    }
    *group = (sim_cta_group){&cluster->blocks[warp->block->rank / count * count], count};
    if (group->blocks[0].running_warps == 0 || group->blocks[count - 1].running_warps == 0) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "the pair's other block has exited; it must stay for every instruction with .cta_group::2");
        return false;
    }
    return true;
}

static bool check_same_thread(sim_warp *warp, uint32_t mask) {
    const sim_tmem_user *user = &warp->tmem_user;
    if (!user->uncommitted_line || (mask >> user->issuing_lane & 1)) {
        return true;
    }
    sim_fault(
        warp, sim_first_lane(mask), CUDA_ERROR_LAUNCH_FAILED,
        "lane %u issued line %u, and a tcgen05.commit covers only its own thread's work; let one thread "
        "issue and commit",
        user->issuing_lane, user->uncommitted_line);
    return false;
}

bool sim_tcgen05_issue(sim_warp *warp, uint32_t mask, sim_cta_group *group) {
    if (!check_same_thread(warp, mask)) {
        return false;
    }
    warp->tmem_user.issuing_lane = sim_first_lane(mask);
    warp->tmem_user.uncommitted_line = warp->current->line;
    warp->tmem_user.has_issued = true;
    if (mask & (mask - 1)) {
        return SIM_ILLEGAL(
            warp, "%d lanes would each issue this instruction; choose one thread, as elect.sync does",
            __builtin_popcount(mask));
    }
    return sim_find_cta_group(warp, sim_first_lane(mask), group);
}

bool sim_uniform_operand(sim_warp *warp, const sim_operand *operand, uint64_t *value) {
    for (unsigned lane = 1; lane < SIM_LANES; lane++) {
        if (sim_lane(warp, operand, lane) != sim_lane(warp, operand, 0)) {
            sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                      "the lanes of a warp give this instruction different operands; all must give the same");
            return false;
        }
    }
    *value = sim_lane_address(warp, operand, 0);
    return true;
}

// The work is already done, so the arrival is at once. It also ends what other threads had put ahead of it.
static bool arrive(sim_warp *warp, unsigned lane, uint64_t address, bool has_work) {
    sim_mbarrier *mbarrier = sim_mbarrier_at(warp, lane, address);
    if (!mbarrier) {
        return false;
    }
    sim_clock_release(warp, mbarrier->gathering);
    for (uint32_t i = 0; has_work && i < warp->cluster->warp_count; i++) {
        sim_time *time = &mbarrier->gathering[warp->cluster->warps[i].agent + SIM_TCGEN05];
        time->seen =
            (uint32_t)sim_max(time->seen, warp->clock[warp->cluster->warps[i].agent + SIM_TCGEN05].fenced);
    }
    return sim_mbarrier_update(warp, lane, mbarrier, 1, 0) == SIM_NEXT;
}

static bool commit_lane(sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    uint64_t address =
        sim_shared_address(instruction->space, sim_lane_address(warp, &instruction->operands[0], lane));
    bool has_work = warp->tmem_user.has_issued && lane == warp->tmem_user.issuing_lane;
    if (instruction->operand_count == 1) {
        return arrive(warp, lane, address, has_work);
    }
    uint32_t blocks = sim_words(warp, &instruction->operands[1])[lane];
    bool ok = sim_check_multicast(warp, lane, blocks);
    SIM_EACH_LANE(rank, blocks) {
        ok = ok && arrive(warp, lane, sim_in_block(address, rank), has_work);
    }
    return ok;
}

// Whoever learns of this warp's present time may put its own mma and cp behind those issued so far.
static sim_step fence_before(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)instruction;
    if (mask >> warp->tmem_user.issuing_lane & 1) {
        warp->clock[warp->agent + SIM_TCGEN05].fenced = warp->groups[SIM_TCGEN05].open_time++;
    }
    return SIM_NEXT;
}

static sim_step commit(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    if (!check_same_thread(warp, mask)) {
        return SIM_FAULT;
    }
    fence_before(warp, instruction, mask);
    warp->tmem_user.uncommitted_line = 0;
    SIM_EACH_LANE(lane, mask) {
        if (!commit_lane(warp, instruction, lane)) {
            return SIM_FAULT;
        }
    }
    return SIM_NEXT;
}

static sim_step await_moves(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step == SIM_NEXT) {
        sim_tmem_wait(warp, instruction->mode);
    }
    return step;
}

static void decode_commit(sim_parser *parser) {
    sim_need_cta_group(parser);
    sim_need(parser, "mbarrier::arrive::one");
    sim_need_type(parser, SIM_ONLY(B64));
    parser->instruction.space = sim_take(parser, "shared::cluster") ? SIM_SHARED : SIM_GENERIC;
    sim_bind_address(parser, parser->instruction.space, 0);
    if (sim_take(parser, "multicast::cluster")) {
        sim_bind_source(parser, SIM_B16);
    }
    parser->instruction.run = commit;
}

static void decode_load_wait(sim_parser *parser) {
    parser->instruction.mode = SIM_TMEM_LOAD;
    parser->instruction.run = await_moves;
}

static void decode_store_wait(sim_parser *parser) {
    parser->instruction.mode = SIM_TMEM_STORE;
    parser->instruction.run = await_moves;
}

static void decode_fence_before(sim_parser *parser) {
    parser->instruction.run = fence_before;
}

// Triton omits both fences, so a wait and a barrier order tensor memory without them.
static void decode_fence_after(sim_parser *parser) {
    parser->instruction.run = sim_do_nothing;
}

static void decode(sim_parser *parser, unsigned variant) {
    (void)variant;
    static const struct {
        const char *name;
        void (*decode)(sim_parser *parser);
        bool of_whole_warp;
    } forms[] = {
        {"mma", sim_decode_tcgen05_mma, false},
        {"cp", sim_decode_tmem_copy, false},
        {"commit", decode_commit, false},
        {"ld", sim_decode_tmem_load, true},
        {"st", sim_decode_tmem_store, true},
        {"wait::ld", decode_load_wait, true},
        {"wait::st", decode_store_wait, true},
        {"fence::before_thread_sync", decode_fence_before, false},
        {"fence::after_thread_sync", decode_fence_after, false},
        {"alloc", sim_decode_tmem_alloc, true},
        {"dealloc", sim_decode_tmem_dealloc, true},
        {"relinquish_alloc_permit", sim_decode_tmem_relinquish, true},
    };
    sim_need_tcgen05(parser);
    sim_refuse_any(parser, "shift ashift sp ws red");
    parser->instruction.traits |= SIM_IS_TCGEN05;
    for (size_t i = 0; i < SIM_COUNT_OF(forms); i++) {
        if (!sim_take(parser, forms[i].name)) {
            continue;
        }
        if (forms[i].of_whole_warp) {
            sim_need(parser, "sync");
            sim_need(parser, "aligned");
        }
        forms[i].decode(parser);
        return;
    }
    sim_refuse(parser, "the simulator does not know this instruction");
}

const sim_opcode sim_tcgen05_opcodes[] = {{"tcgen05", .decode = decode}, {0}};

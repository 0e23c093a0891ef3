// tcgen05.alloc, dealloc and relinquish_alloc_permit. The two blocks of a pair hold the same columns.
#include "isa/tcgen05.h"

#include "check/bounds.h"

// What a warp asks for: the operands are a shared address for alloc, or a tensor-memory one, and the columns.
typedef struct request {
    sim_warp *warp;
    uint64_t address;
    uint64_t columns;
} request;

static bool allocates(const sim_warp *warp) {
    return warp->current->traits & SIM_IS_TMEM_ALLOC;
}

static bool read_request(sim_warp *warp, request *asked) {
    const sim_tmem *tmem = warp->block->tmem;
    asked->warp = warp;
    if (!sim_uniform_operand(warp, &warp->current->operands[0], &asked->address) ||
        !sim_uniform_operand(warp, &warp->current->operands[1], &asked->columns)) {
        return false;
    }
    uint32_t columns = (uint32_t)asked->columns;
    if (columns < SIM_TMEM_LEAST_COLUMNS || columns > SIM_TMEM_COLUMNS || (columns & (columns - 1))) {
        return SIM_ILLEGAL(warp, "tensor memory comes in a power of two from 32 to 512 columns, not %u",
                           columns);
    }
    if (allocates(warp) && tmem->relinquished_line) {
        return SIM_ILLEGAL(warp, "tcgen05.alloc after the relinquish_alloc_permit at line %u; allocate first",
                           tmem->relinquished_line);
    }
    if (allocates(warp) && columns > tmem->largest_next) {
        return SIM_ILLEGAL(warp, "tcgen05.alloc of %u columns after one of %u; allocate the largest first",
                           columns, tmem->largest_next);
    }
    return true;
}

// Another block may share the SM, so the seed chooses among the free places. False if there is none.
static bool find_room(const sim_warp *warp, uint32_t columns, uint32_t *column) {
    const sim_tmem *tmem = warp->block->tmem;
    uint32_t places = SIM_TMEM_COLUMNS / columns;
    uint64_t first = sim_mix(warp->cluster->grid->seed, warp->block->index[0] / 2) % places;
    for (uint32_t i = 0; i < places; i++) {
        *column = (uint32_t)((first + i) % places) * columns;
        bool is_free = true;
        for (uint32_t j = 0; j < tmem->allocation_count; j++) {
            is_free &= *column - tmem->allocations[j].column >= tmem->allocations[j].columns;
        }
        if (is_free) {
            return true;
        }
    }
    return false;
}

static bool allocate(const request *asked, uint32_t column) {
    sim_warp *warp = asked->warp;
    sim_tmem *tmem = warp->block->tmem;
    sim_span span = {sim_shared_address(warp->current->space, asked->address), sizeof column, sizeof column};
    sim_place place = sim_locate_shared(warp, 0, span);
    if (place.block != warp->block) {
        return SIM_ILLEGAL(warp, "tcgen05.alloc must write to the block's own shared memory");
    }
    sim_tmem_allocation *allocation = &tmem->allocations[tmem->allocation_count++];
    *allocation = (sim_tmem_allocation){column, (uint32_t)asked->columns, warp->current->line};
    tmem->largest_next = allocation->columns;
    sim_tmem_clear(tmem, allocation);
    sim_accessor accessor = sim_access_by(warp, SIM_THREADS, 0);
    return sim_shared_write(&accessor, SIM_WHOLE_WARP, place.block, place.offset, &column, sizeof column);
}

static sim_tmem_allocation *find_allocation(const request *asked) {
    sim_tmem *tmem = asked->warp->block->tmem;
    for (uint32_t i = 0; i < tmem->allocation_count; i++) {
        if (tmem->allocations[i].column == asked->address && tmem->allocations[i].columns == asked->columns) {
            return &tmem->allocations[i];
        }
    }
    sim_fault(
        asked->warp, 0, CUDA_ERROR_ILLEGAL_ADDRESS,
        "tcgen05.dealloc of %u columns at 0x%x, which is no allocation; give the address and the size of "
        "one tcgen05.alloc, once",
        (uint32_t)asked->columns, (uint32_t)asked->address);
    return NULL;
}

// Each warp must know that all uses have ended, in both blocks of a pair.
static bool deallocate(const request *asked, sim_cta_group group) {
    sim_tmem_allocation *allocations[2];
    for (uint32_t i = 0; i < group.count; i++) {
        allocations[i] = find_allocation(&asked[i]);
        if (!allocations[i]) {
            return false;
        }
        sim_tmem_region region = {SIM_EVERY_BAND, allocations[i]->column, allocations[i]->columns};
        for (uint32_t j = 0; j < group.count; j++) {
            if (!sim_tmem_access(asked[i].warp, &group.blocks[j], region, SIM_TMEM_FREE)) {
                return false;
            }
        }
    }
    for (uint32_t i = 0; i < group.count; i++) {
        sim_tmem *tmem = asked[i].warp->block->tmem;
        *allocations[i] = tmem->allocations[--tmem->allocation_count];
    }
    return true;
}

// `asked` has a request for each block of the group, the running warp's first.
static sim_step serve(const request *asked, sim_cta_group group) {
    sim_warp *warp = asked[0].warp;
    uint32_t column = 0;
    if (allocates(warp) && !find_room(warp, (uint32_t)asked[0].columns, &column)) {
        return sim_block_on(warp, SIM_AWAITS_COLUMNS);
    }
    bool ok = allocates(warp) || deallocate(asked, group);
    for (uint32_t i = 0; ok && allocates(warp) && i < group.count; i++) {
        ok = allocate(&asked[i], column);
    }
    warp->cluster->events++;
    return ok ? SIM_NEXT : SIM_FAULT;
}

// The first warp of a pair waits, and the second serves both. That orders nothing else between them.
static sim_step serve_pair(request asked[2], sim_cta_group group) {
    sim_warp *warp = asked[0].warp;
    sim_tmem *own = warp->block->tmem;
    sim_tmem *peer = warp->cluster->blocks[warp->block->rank ^ 1].tmem;
    if (own->awaits_peer && own->awaits_peer != warp) {
        return sim_fault(
            warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "warp %u is in an alloc or dealloc too; with .cta_group::2, one warp of each block runs them",
            own->awaits_peer->index);
    }
    if (!peer->awaits_peer || peer->peer_came) {
        own->awaits_peer = warp;
        return sim_block_on(warp, SIM_AWAITS_PEER);
    }
    if (!read_request(peer->awaits_peer, &asked[1])) {
        return SIM_FAULT;
    }
    if (allocates(asked[1].warp) != allocates(warp) || asked[1].columns != asked[0].columns) {
        return sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "the pair's other block %s %u columns at line %u; both must do the same",
                         allocates(asked[1].warp) ? "allocates" : "frees", (uint32_t)asked[1].columns,
                         asked[1].warp->current->line);
    }
    sim_step step = serve(asked, group);
    peer->peer_came = step == SIM_NEXT;
    return step;
}

static sim_step manage(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)instruction;
    sim_tmem *tmem = warp->block->tmem;
    if (tmem->awaits_peer == warp && tmem->peer_came) {
        tmem->awaits_peer = NULL;
        tmem->peer_came = false;
        warp->cluster->events++;
        return SIM_NEXT;
    }
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step != SIM_NEXT) {
        return step;
    }
    request asked[2];
    sim_cta_group group;
    if (!read_request(warp, &asked[0]) || !sim_find_cta_group(warp, 0, &group)) {
        return SIM_FAULT;
    }
    return group.count == 1 ? serve(asked, group) : serve_pair(asked, group);
}

static sim_step relinquish(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step == SIM_NEXT) {
        warp->block->tmem->relinquished_line = instruction->line;
    }
    return step;
}

static void decode_columns(sim_parser *parser) {
    sim_need_cta_group(parser);
    sim_bind_source(parser, sim_need_type(parser, SIM_ONLY(B32)));
    parser->instruction.run = manage;
}

void sim_decode_tmem_alloc(sim_parser *parser) {
    parser->instruction.space = sim_take(parser, "shared::cta") ? SIM_SHARED : SIM_GENERIC;
    parser->instruction.traits |= SIM_IS_TMEM_ALLOC;
    sim_bind_address(parser, parser->instruction.space, 0);
    decode_columns(parser);
}

void sim_decode_tmem_dealloc(sim_parser *parser) {
    sim_bind_source(parser, SIM_B32);
    decode_columns(parser);
}

void sim_decode_tmem_relinquish(sim_parser *parser) {
    sim_need_cta_group(parser);
    parser->instruction.run = relinquish;
}

// tcgen05.mma. D is updated where it lies, eight lanes (a strip) by eight columns at a time. Tensor memory
// keeps a column's lanes together, so in a sim_tile B gives the rows and A the columns.
#include "isa/tcgen05.h"

enum {
    MOST_N = 256,
    MOST_STRIPS = SIM_TMEM_LANES / 8,
    A_COLUMNS = 8 // in tensor memory
};

// The operands. The extras are the addresses of A's and B's scales, or any masks of lanes to leave alone; the
// last is enable-input-d. The mode is the kind, the count is the scales in a row, and `rounding` is
// scale-input-d.
enum {
    D,
    A,
    B,
    DESCRIPTOR,
    EXTRAS
};

// In the options.
enum {
    A_IN_TMEM = 1,
    READS_COLLECTOR = 2,
    KEEPS_COLLECTOR = 4
};

// One block's part of the work.
typedef struct job {
    sim_warp *warp;
    sim_block *block;
    const sim_mma_description *mma;
    uint32_t rows;       // of A
    uint32_t first_lane; // of D
    bool is_halved;      // M = 64: 16 lanes of each 32
    bool is_folded;      // M = 128 for a pair: lanes 64 and up hold the upper half of N
    bool accumulates;
    uint32_t disabled[SIM_TMEM_LANES / 32];
    uint32_t a_scales[SIM_TMEM_LANES];
    uint32_t b_scales[MOST_N];
} job;

static uint64_t operand(const sim_warp *warp, unsigned index) {
    return sim_lane_address(warp, &warp->current->operands[index], warp->tmem_user.issuing_lane);
}

static uint32_t strip_count(const job *work) {
    return work->is_halved ? MOST_STRIPS / 2 : MOST_STRIPS;
}

static uint32_t strip_lane(const job *work, uint32_t strip) {
    return work->is_halved ? work->first_lane + strip / 2 * 32 + strip % 2 * 8 : 8 * strip;
}

static uint32_t bands_of(const job *work) {
    return work->is_halved ? 0x55U << work->first_lane / SIM_TMEM_BAND_LANES : SIM_EVERY_BAND;
}

// The scales of row i are in column i / 32, at lane i % 32 of each of the quarters that work on it.
static bool read_scales(const job *work, unsigned index, uint32_t first_quarter, uint32_t quarters,
                        uint32_t count, uint32_t *scales) {
    uint32_t address =
        (uint32_t)operand(work->warp, index) & 0x3FFFFFFF; // CUTLASS leaves the scale ID on top
    if (sim_tmem_lane(address)) {
        return SIM_ILLEGAL(work->warp, "scales must start at lane 0 of tensor memory, not %u",
                           sim_tmem_lane(address));
    }
    uint32_t bands = (uint32_t)sim_low_bits(2 * quarters) << 2 * first_quarter;
    uint32_t shift = 8 * (index == EXTRAS ? work->mma->a.scale_id : work->mma->b.scale_id);
    uint32_t used = (uint32_t)sim_low_bits(8 * work->mma->product.scale_count);
    const uint32_t *words = work->block->tmem->words;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t lane = 32 * first_quarter + i % 32, column = address + i / 32;
        sim_tmem_region region = {count - i > SIM_TMEM_BAND_LANES ? bands : bands & 0x55, column, 1};
        if (i % 32 == 0 && !sim_tmem_access(work->warp, work->block, region, SIM_TMEM_READ_SCALES)) {
            return false;
        }
        scales[i] = words[sim_tmem_index(lane, column)] >> shift & used;
        for (uint32_t copy = lane + 32; copy < 32 * (first_quarter + quarters); copy += 32) {
            if ((words[sim_tmem_index(copy, column)] >> shift & used) != scales[i]) {
                return SIM_ILLEGAL(
                    work->warp,
                    "%c's scales differ between lanes %u and %u of column %u; each group of 32 lanes "
                    "needs the same copy, as tcgen05.cp.warpx4 makes",
                    index == EXTRAS ? 'A' : 'B', lane, copy, column);
            }
        }
    }
    return true;
}

static bool read_all_scales(job *work) {
    uint32_t n = work->mma->n;
    if (!read_scales(work, EXTRAS, 0, 4, work->rows, work->a_scales)) {
        return false;
    }
    return work->is_folded ? read_scales(work, EXTRAS + 1, 0, 2, n / 2, work->b_scales) &&
                                 read_scales(work, EXTRAS + 1, 2, 2, n / 2, work->b_scales + n / 2)
                           : read_scales(work, EXTRAS + 1, 0, 4, n, work->b_scales);
}

// A lies in the same lanes as D, so a folded one is there twice.
static bool read_a_from_tmem(const job *work, sim_granule *granules) {
    uint32_t address = (uint32_t)operand(work->warp, A);
    if (work->mma->a.form.transposed || sim_tmem_lane(address) != work->first_lane) {
        return SIM_ILLEGAL(work->warp,
                           "an A in tensor memory must be K-major, and start at the same lane as D");
    }
    sim_tmem_region region = {bands_of(work), sim_tmem_column(address), A_COLUMNS};
    if (!sim_tmem_access(work->warp, work->block, region, SIM_TMEM_READ_A)) {
        return false;
    }
    uint32_t rows = 8 * strip_count(work);
    for (uint32_t row = 0; row < rows; row++) {
        const uint32_t *cells =
            &work->block->tmem->words[sim_tmem_index(strip_lane(work, row / 8) + row % 8, region.column)];
        for (uint32_t i = 0; i < A_COLUMNS; i++) {
            granules[i / 4 * rows + row].words[i % 4] = cells[sim_tmem_index(0, i)];
        }
    }
    return true;
}

static bool prepare_a(const job *work, sim_factor *strips) {
    const sim_mma_description *mma = work->mma;
    bool in_tmem = work->warp->current->options & A_IN_TMEM;
    uint32_t rows = in_tmem ? 8 * strip_count(work) : work->rows;
    sim_granule granules[2 * SIM_TMEM_LANES];
    if (!(in_tmem ? read_a_from_tmem(work, granules)
                  : sim_read_matrix(work->warp, work->block, operand(work->warp, A), mma->a.form, rows, 2,
                                    granules))) {
        return false;
    }
    for (uint32_t strip = 0; strip < strip_count(work); strip++) {
        sim_fragment halves[2];
        sim_packed_factor packed = {
            {halves[0].words, halves[1].words}, mma->a.format, .is_signed = mma->a.is_signed};
        for (uint32_t column = 0; column < 8; column++) {
            uint32_t row = 8 * strip + sim_column_place(column);
            packed.scales[column] = work->a_scales[row & (work->rows - 1)];
            for (uint32_t i = 0; i < 8; i++) {
                halves[i / 4].words[4 * column + i % 4] =
                    granules[i / 4 * rows + (row & (rows - 1))].words[i % 4] ^ mma->negation;
            }
        }
        sim_factor_set(&strips[strip], &mma->product, &packed, true);
    }
    return true;
}

static void scale_down(uint32_t *sums, unsigned shift, bool is_f16) {
    const sim_format *format = is_f16 ? &sim_f16 : &sim_f32;
    for (unsigned i = 0; i < 32; i++) {
        sums[i] =
            sim_format_encode(format, sim_format_decode(format, sums[i]) / (1U << shift), SIM_TO_ZERO, false);
    }
}

static void update_tile(const job *work, const sim_factor *b, const sim_factor *a, uint32_t lane,
                        uint32_t column) {
    uint32_t *words = work->block->tmem->words;
    uint32_t *halves[2] = {&words[sim_tmem_index(lane, column)], &words[sim_tmem_index(lane + 4, column)]};
    uint32_t disabled = work->disabled[lane / 32] >> lane % 32 & 0xFF;
    sim_fragment before[2];
    for (unsigned i = 0; i < 2; i++) {
        if (disabled) {
            memcpy(before[i].words, halves[i], sizeof before[i].words);
        }
        if (!work->accumulates) {
            memset(halves[i], 0, sizeof before[i].words);
        } else if (work->warp->current->rounding) {
            scale_down(halves[i], work->warp->current->rounding, work->mma->product.has_f16_sums);
        }
    }
    sim_product_add(&work->mma->product, b, a, (sim_tile){halves[0], halves[1]});
    SIM_EACH_LANE(kept, disabled) {
        for (unsigned at = kept % 4; at < 32; at += 4) {
            halves[kept / 4][at] = before[kept / 4].words[at];
        }
    }
}

static bool claim_d(job *work, uint32_t address) {
    work->first_lane = sim_tmem_lane(address);
    if (work->first_lane != 0 && !(work->is_halved && work->first_lane == SIM_TMEM_BAND_LANES)) {
        return SIM_ILLEGAL(work->warp,
                           "D must start at lane 0 of tensor memory, or with M = 64 at lane 16, not %u",
                           work->first_lane);
    }
    sim_tmem_region region = {bands_of(work), sim_tmem_column(address), work->mma->n >> work->is_folded};
    for (uint32_t band = 0; band < SIM_TMEM_BANDS; band++) {
        if ((work->disabled[band / 2] >> band % 2 * SIM_TMEM_BAND_LANES & 0xFFFF) == 0xFFFF) {
            region.bands &= ~(1U << band);
        }
    }
    return sim_tmem_access(work->warp, work->block, region,
                           work->accumulates ? SIM_TMEM_ADD_TO_D : SIM_TMEM_SET_D);
}

// `b` has each block's part of N, as sim_read_matrix gives it.
static bool run_job(job *work, const sim_granule *b, uint32_t part) {
    const sim_mma_description *mma = work->mma;
    uint32_t d = (uint32_t)operand(work->warp, D);
    sim_factor strips[MOST_STRIPS];
    if (!claim_d(work, d) || (mma->product.scale_count && !read_all_scales(work)) ||
        !prepare_a(work, strips)) {
        return false;
    }
    for (uint32_t n = 0; n < mma->n; n += 8) {
        const sim_granule *first = &b[n / part * 2 * part + n % part];
        sim_packed_factor packed = {{(const uint32_t *)first, (const uint32_t *)(first + part)},
                                    mma->b.format,
                                    .is_signed = mma->b.is_signed};
        memcpy(packed.scales, &work->b_scales[n], sizeof packed.scales);
        sim_factor columns;
        sim_factor_set(&columns, &mma->product, &packed, false);
        uint32_t count = strip_count(work) >> work->is_folded;
        uint32_t first_strip = work->is_folded ? n / part * count : 0;
        uint32_t column = sim_tmem_column(d) + (work->is_folded ? n % part : n);
        for (uint32_t strip = first_strip; strip < first_strip + count; strip++) {
            update_tile(work, &columns, &strips[strip], strip_lane(work, strip), column);
        }
    }
    return true;
}

// The hardware may read A again or not, so the operand must be the one that was collected.
static bool use_collector(sim_warp *warp) {
    sim_tmem_user *user = &warp->tmem_user;
    unsigned options = warp->current->options;
    if ((options & READS_COLLECTOR) && !(user->collector_is_full && user->collected == operand(warp, A))) {
        return SIM_ILLEGAL(warp, "the collector does not hold this A; the MMA before must fill it or use it");
    }
    user->collector_is_full = options & KEEPS_COLLECTOR;
    user->collected = operand(warp, A);
    return true;
}

static sim_step multiply(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_cta_group group;
    sim_mma_description mma;
    if (!sim_tcgen05_issue(warp, mask, &group) || !use_collector(warp) ||
        !sim_describe_mma(warp, instruction->mode, instruction->count, (uint32_t)operand(warp, DESCRIPTOR),
                          &mma)) {
        return SIM_FAULT;
    }
    sim_granule b[2 * MOST_N];
    uint32_t part = mma.n / group.count;
    bool ok = true;
    for (uint32_t i = 0; ok && i < group.count; i++) {
        ok = sim_read_matrix(warp, &group.blocks[i], operand(warp, B), mma.b.form, part, 2,
                             &b[(size_t)2 * part * i]);
    }
    unsigned last = instruction->operand_count - 1U;
    for (uint32_t i = 0; ok && i < group.count; i++) {
        job work = {warp,
                    &group.blocks[i],
                    &mma,
                    .rows = mma.m / group.count,
                    .is_halved = mma.m == 64,
                    .is_folded = group.count == 2 && mma.m == 128,
                    .accumulates = sim_predicate(warp, &instruction->operands[last]) & mask};
        for (unsigned j = 0; !instruction->count && last > EXTRAS && j < SIM_COUNT_OF(work.disabled); j++) {
            work.disabled[j] = (uint32_t)operand(warp, EXTRAS + 4 * i + j);
        }
        ok = run_job(&work, b, part);
    }
    sim_counters(warp)->mma_instructions++;
    sim_counters(warp)->mma_products += (uint64_t)mma.m * mma.n * mma.k;
    return ok ? SIM_NEXT : SIM_FAULT;
}

static unsigned decode_scale_count(sim_parser *parser, sim_mma_kind kind) {
    sim_need(parser, "block_scale");
    sim_need_version(parser, kind == SIM_KIND_MXF4NVF4 ? 87 : 0);
    unsigned usual = kind == SIM_KIND_MXF8F6F4 ? 1 : 2; // for blocks of 32
    int vector = sim_take_any(parser, "scale_vec::1X scale_vec::2X scale_vec::4X");
    int block = vector < 0 ? sim_take_any(parser, "block32 block16") : -1;
    if (vector >= 0 && parser->module->suffix != 'a') {
        sim_refuse(parser, ".scale_vec needs an a .target; an f target takes .block16 or .block32");
    }
    sim_need_version(parser, block >= 0 ? 88 : 0);
    unsigned count = vector >= 0 ? 1U << vector : block == 1 ? 4 : usual;
    if (kind == SIM_KIND_MXF4NVF4 ? count == 1 || (vector < 0 && block < 0) : count != usual) {
        sim_refuse(parser,
                   "kind::mxf4nvf4 must name blocks of 16 or 32, and the other kinds have blocks of 32");
    }
    return count;
}

static bool next_argument_is(const sim_parser *parser, sim_shape shape) {
    const sim_argument *argument = sim_peek_argument(parser);
    return argument && argument->shape == shape;
}

static void bind_operands(sim_parser *parser, sim_mma_kind kind) {
    sim_instruction *instruction = &parser->instruction;
    sim_bind_tmem_address(parser);
    if (next_argument_is(parser, SIM_ADDRESS)) {
        instruction->options |= A_IN_TMEM;
        sim_bind_tmem_address(parser);
    } else {
        sim_bind_source(parser, SIM_B64);
    }
    sim_bind_source(parser, SIM_B64);
    sim_bind_source(parser, SIM_B32);
    if (instruction->count) {
        sim_bind_tmem_address(parser);
        sim_bind_tmem_address(parser);
    } else if (next_argument_is(parser, SIM_VECTOR)) {
        sim_bind(parser, SIM_B32, 4 * parser->kernel->cta_group, SIM_READ);
    }
    sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    if (kind <= SIM_KIND_TF32 && sim_peek_argument(parser)) {
        sim_need_family(parser, 10, 10, "sm_100 or sm_103 for scale-input-d");
        instruction->rounding = (uint8_t)sim_need_literal(parser, 0, 15);
    }
}

void sim_decode_tcgen05_mma(sim_parser *parser) {
    static const uint16_t collector_options[] = {0, 0, KEEPS_COLLECTOR, READS_COLLECTOR | KEEPS_COLLECTOR,
                                                 READS_COLLECTOR};
    sim_instruction *instruction = &parser->instruction;
    const sim_module *module = parser->module;
    sim_need_cta_group(parser);
    sim_mma_kind kind = sim_need_any(
        parser, "kind::f16 kind::tf32 kind::f8f6f4 kind::i8 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
    if (kind == SIM_KIND_I8 && (module->suffix != 'a' || (module->target > 101 && module->target != 110))) {
        sim_refuse(parser, "kind::i8 needs .target sm_100a or sm_110a");
    }
    instruction->mode = (uint8_t)kind;
    instruction->count = (uint16_t)(kind >= SIM_KIND_MXF8F6F4 ? decode_scale_count(parser, kind) : 0);
    instruction->options = collector_options
        [1 + sim_take_any(
                 parser, "collector::a::discard collector::a::fill collector::a::use collector::a::lastuse")];
    bind_operands(parser, kind);
    instruction->traits |= SIM_IS_MMA | SIM_IS_COUNTED;
    instruction->run = multiply;
}

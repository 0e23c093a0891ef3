// tcgen05.mma and cp in the forms that the conformance cases lack. One kernel fills shared and tensor memory
// from images that are laid out here, lets one thread run the instruction, and returns tensor memory.
#include "sim/harness.h"

#include "support/bits.h"
#include "support/format.h"

enum {
    IMAGE_BYTES = 32768,
    B_START = 16384,
    COLUMNS = 288, // D comes first
    A_COLUMN = 256,
    A_SCALES_COLUMN = 272,
    B_SCALES_COLUMN = 280,
    LEADING_OFFSET = 4096,
    SHARED_START = 1024
};

static struct image {
    uint8_t shared[IMAGE_BYTES];
    uint32_t cells[128][COLUMNS];
} images[2], results[2];

#define FOUR "{%r4, %r5, %r6, %r7}"
#define EACH_FOUR_COLUMNS(work)                                                                              \
    "{ mov.u32 %r8, %r11; mov.u64 %rd2, %rd1; next: " work "add.u32 %r8, %r8, 4; add.u64 %rd2, %rd2, 16;"    \
    "and.b32 %r9, %r8, 511; setp.lt.u32 %p1, %r9, 288; @%p1 bra next; }"

static void run_instruction(unsigned blocks, const char *instruction) {
    const char *group = blocks == 2 ? "cta_group::2" : "cta_group::1";
    const char *body = test_text(
        "%s @%%p5 tcgen05.alloc.%s.sync.aligned.shared::cta.b32 [%%s+32776], 512; %s @%%p4 tcgen05.%s;"
        "@%%p4 tcgen05.commit.%s.mbarrier::arrive::one.multicast::cluster.b64 [dynamic+32768], %u; %s"
        "@%%p5 tcgen05.dealloc.%s.sync.aligned.b32 0, 512;",
        "setp.eq.u32 %p7, %t, 0; setp.lt.u32 %p5, %t, 32; mov.u32 %r3, %cluster_ctarank; setp.eq.and.u32 "
        "%p4, %r3, 0, %p7;"
        "@%p7 mbarrier.init.shared.b64 [%s+32768], 1; mad.wide.u32 %data, %r3, 180224, %data; mad.wide.u32 "
        "%rd1, %t, 1152, %data;"
        "and.b32 %r11, %t, 96; shl.b32 %r11, %r11, 16; @%p7 mbarrier.arrive.expect_tx.shared.b64 _, "
        "[%s+32768], 32768;"
        "@%p7 cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%data], 32768, "
        "[%s+32768];",
        group,
        "bar.sync 0; loading: mbarrier.try_wait.parity.shared.b64 %p6, [%s+32768], 0; @!%p6 bra "
        "loading;" EACH_FOUR_COLUMNS("ld.global.v4.u32 " FOUR
                                     ", [%rd2+32768]; tcgen05.st.sync.aligned.32x32b.x4.b32 [%r8], " FOUR
                                     ";") "tcgen05.wait::st.sync.aligned;" CLUSTER_SYNC,
        instruction, group, (1U << blocks) - 1,
        "working: mbarrier.try_wait.parity.shared.b64 %p6, [%s+32768], 1; @!%p6 bra "
        "working;" EACH_FOUR_COLUMNS("tcgen05.ld.sync.aligned.32x32b.x4.b32 " FOUR
                                     ", [%r8]; st.global.v4.u32 [%rd2+32768], " FOUR
                                     ";") "tcgen05.wait::ld.sync.aligned;" CLUSTER_SYNC,
        group);
    _Static_assert(sizeof *images == 180224, "the kernel has this size written out");
    start_device("b200");
    CUdeviceptr data = 0;
    CUtensorMap map = {0};
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {blocks, 1, 1}};
    CUlaunchConfig config = {blocks, 1, 1, 128, 1, 1, IMAGE_BYTES + 16, NULL, &cluster, 1};
    ASSERT_CU(cuMemAlloc(&data, sizeof images));
    ASSERT_CU(cuMemcpyHtoD(data, images, sizeof images));
    ASSERT_CU(
        cuLaunchKernelEx(&config, load_kernel(module_text("sm_100a", body)), (void *[]){&data, &map}, NULL));
    ASSERT_CU(cuMemcpyDtoH(results, data, sizeof results));
}

// Compares all of tensor memory, so that stray writes show.
static void assert_results_are(const struct image *expected, unsigned blocks, const char *instruction) {
    for (unsigned i = 0; i < blocks * 128 * COLUMNS; i++) {
        unsigned block = i / COLUMNS / 128, lane = i / COLUMNS % 128, column = i % COLUMNS;
        uint32_t got = results[block].cells[lane][column], wanted = expected[block].cells[lane][column];
        if (got != wanted) {
            cr_assert_fail("%s: block %u, lane %u, column %u is 0x%x, not 0x%x", instruction, block, lane,
                           column, got, wanted);
        }
    }
}

static void put_bits(void *bytes, size_t first, unsigned count, uint32_t value) {
    for (unsigned i = 0; i < count; i++) {
        uint8_t *byte = (uint8_t *)bytes + (first + i) / 8;
        *byte = (uint8_t)((*byte & ~(1U << (first + i) % 8)) | (value >> i & 1) << (first + i) % 8);
    }
}

typedef struct input {
    unsigned code;            // in the instruction descriptor
    const sim_format *format; // NULL for integers
    unsigned swizzle;
    bool transposed, negated;
    unsigned scale_id;
} input;

typedef struct product {
    const char *kind;
    unsigned bits; // that a value takes, with any padding
    unsigned m, n;
    input a, b;
    bool pair, a_in_tmem, overwrites, f16_sums, ue4m3;
    unsigned scales, first_lane, shift;
    uint32_t mask; // of lanes to leave alone, for each quarter
} product;

static bool has_wide_atoms(const product *p, const input *in) {
    return p->bits == 32 && in->transposed;
}

static uint64_t descriptor_of(const product *p, const input *in, unsigned start) {
    uint64_t mode = has_wide_atoms(p, in) ? 1
                    : in->swizzle == 128  ? 2
                    : in->swizzle == 64   ? 4
                    : in->swizzle         ? 6
                                          : 0;
    uint64_t stride = in->swizzle ? (has_wide_atoms(p, in) ? 4 : 8) * in->swizzle : 128;
    return (SHARED_START + start) / 16 | (uint64_t)LEADING_OFFSET / 16 << 16 | stride / 16 << 32 |
           UINT64_C(1) << 46 | mode << 61;
}

// The ISA's canonical layouts.
static void put_in_shared(uint8_t *matrix, const product *p, const input *in, unsigned mn, unsigned k,
                          uint32_t value) {
    unsigned along = in->transposed ? mn : k, across = in->transposed ? k : mn;
    unsigned per_granule = 128 / p->bits, byte = along / per_granule * 16;
    unsigned bits = in->format && p->bits == 8 ? sim_format_bits(in->format) : p->bits;
    unsigned offset = 0;
    if (in->swizzle) {
        offset = across * in->swizzle + byte % in->swizzle + byte / in->swizzle * LEADING_OFFSET;
        offset ^= has_wide_atoms(p, in) ? offset / 128 % 4 * 32 : offset / 128 % (in->swizzle / 16) * 16;
    } else {
        offset = in->transposed ? byte * 8 + across % 8 * 16 + across / 8 * LEADING_OFFSET
                                : across * 16 + byte / 16 * LEADING_OFFSET;
    }
    put_bits(matrix + offset, (size_t)(along % per_granule) * bits, bits, value);
}

static int value_at(const input *in, unsigned operand, unsigned mn, unsigned k) {
    uint64_t random = sim_mix(operand, mn * 64 + k);
    return in->format ? (int)(random % 7) - 3 : (int)(random % 256) - (in->code ? 128 : 0);
}

static uint32_t encode(const sim_format *format, double value) {
    return format ? sim_format_encode(format, value, SIM_TO_NEAREST, false) : (uint32_t)(int32_t)value;
}

static double scale_at(const product *p, unsigned operand, unsigned mn, unsigned k) {
    uint64_t random = sim_mix(2 + operand, mn * 4 + k * p->scales * p->bits / 256);
    return !p->scales ? 1 : p->ue4m3 ? 1 + (double)(random % 4) / 2 : (double)(1U << random % 3);
}

static void put_scales(uint32_t *cell, const product *p, unsigned operand, unsigned mn) {
    for (unsigned i = 0; i < p->scales; i++) {
        double scale = scale_at(p, operand, mn, i * 256 / p->bits / p->scales);
        put_bits(cell, (size_t)8 * ((operand ? p->b.scale_id : p->a.scale_id) + i), 8,
                 p->ue4m3 ? encode(&sim_e4m3, scale) : encode(&sim_f32, scale) >> 23);
    }
}

// Lays out all that one lane holds. `expected` gets its results.
static void prepare_lane(const product *p, unsigned block, unsigned lane, uint32_t *expected) {
    uint32_t *cells = images[block].cells[lane];
    bool is_folded = p->pair && p->m == 128;
    unsigned rows = p->m >> p->pair, columns = p->n >> is_folded, depth = 256 / p->bits;
    unsigned m = block * rows + (p->m == 64 ? lane / 32 * 16 + lane % 16 : lane % rows);
    unsigned first_n = is_folded ? lane / 64 * columns : 0;
    const sim_format *sums = !p->a.format ? NULL : p->f16_sums ? &sim_f16 : &sim_f32;
    bool takes_part = p->m != 64 || lane % 32 / 16 == p->first_lane / 16;
    for (unsigned i = 0; i < 8; i++) {
        put_scales(&cells[A_SCALES_COLUMN + i], p, 0, block * rows + 32 * i + lane % 32);
        put_scales(&cells[B_SCALES_COLUMN + i], p, 1, first_n + 32 * i + lane % 32);
    }
    for (unsigned k = 0; takes_part && p->a_in_tmem && k < depth; k++) {
        put_bits(&cells[A_COLUMN], (size_t)k * p->bits, p->bits,
                 encode(p->a.format, value_at(&p->a, 0, m, k))
                     << (p->a.format == &sim_e2m1 && p->bits == 8 ? 2 : 0));
    }
    memcpy(expected, cells, sizeof images->cells[0]);
    for (unsigned i = 0; takes_part && i < columns; i++) {
        int before = (int)((lane + i) % 16) * 4;
        double sum = p->overwrites ? 0 : before >> p->shift;
        for (unsigned k = 0; k < depth; k++) {
            sum += (p->a.negated != p->b.negated ? -1 : 1) * value_at(&p->a, 0, m, k) * scale_at(p, 0, m, k) *
                   value_at(&p->b, 1, first_n + i, k) * scale_at(p, 1, first_n + i, k);
        }
        cells[i] = encode(sums, before);
        expected[i] = p->mask >> lane % 32 & 1 && lane / 32 == 1 + block ? cells[i] : encode(sums, sum);
    }
}

static const char *instruction_for(const product *p) {
    uint32_t sums = !p->a.format ? 2 : !p->f16_sums;
    uint32_t shape =
        p->a.code << 7 | p->b.code << 10 | (uint32_t)p->a.negated << 13 | (uint32_t)p->b.negated << 14 |
        (uint32_t)p->a.transposed << 15 | (uint32_t)p->b.transposed << 16 | p->n / 8 << 17 | p->m / 16 << 24 |
        (p->scales ? p->b.scale_id << 4 | (uint32_t)!p->ue4m3 << 23 | p->a.scale_id << 29 : sums << 4);
    const char *extras = p->scales  ? test_text("[%d], [%d],", A_SCALES_COLUMN, B_SCALES_COLUMN)
                         : !p->mask ? ""
                         : p->pair  ? test_text("{0, %u, 0, 0, 0, 0, %u, 0},", p->mask, p->mask)
                                    : test_text("{0, %u, 0, 0},", p->mask);
    return test_text("mma.cta_group::%d.kind::%s [%u], %s, %llu, %u, %s %d%s", 1 + p->pair, p->kind,
                     p->first_lane << 16,
                     p->a_in_tmem ? test_text("[%u]", p->first_lane << 16 | A_COLUMN)
                                  : test_text("%llu", (unsigned long long)descriptor_of(p, &p->a, 0)),
                     (unsigned long long)descriptor_of(p, &p->b, B_START), shape, extras, !p->overwrites,
                     p->shift ? test_text(", %u", p->shift) : "");
}

static void assert_product(const product *p) {
    static struct image expected[2];
    unsigned blocks = 1U + p->pair, rows = p->m / blocks, part = p->n / blocks, depth = 256 / p->bits;
    memset(images, 0x77, sizeof images);
    for (unsigned i = 0; !p->a_in_tmem && i < p->m * depth; i++) {
        put_in_shared(images[i / depth / rows].shared, p, &p->a, i / depth % rows, i % depth,
                      encode(p->a.format, value_at(&p->a, 0, i / depth, i % depth)));
    }
    for (unsigned i = 0; i < p->n * depth; i++) {
        put_in_shared(images[i / depth / part].shared + B_START, p, &p->b, i / depth % part, i % depth,
                      encode(p->b.format, value_at(&p->b, 1, i / depth, i % depth)));
    }
    for (unsigned lane = 0; lane < 128 * blocks; lane++) {
        prepare_lane(p, lane / 128, lane % 128, expected[lane / 128].cells[lane % 128]);
    }
    run_instruction(blocks, instruction_for(p));
    assert_results_are(expected, blocks, instruction_for(p));
}

#define PRODUCTS(name, ...)                                                                                  \
    Test(tcgen05, name) {                                                                                    \
        static const product products[] = {__VA_ARGS__};                                                     \
        for (size_t i = 0; i < SIM_COUNT_OF(products); i++) {                                                \
            assert_product(&products[i]);                                                                    \
        }                                                                                                    \
    }

// clang-format off
#define F16 .code = 0, .format = &sim_f16
#define BF16 .code = 1, .format = &sim_bf16
#define TF32 .code = 2, .format = &sim_f32
#define E4M3 .code = 0, .format = &sim_e4m3
#define E5M2 .code = 1, .format = &sim_e5m2
#define E2M3 .code = 3, .format = &sim_e2m3
#define E3M2 .code = 4, .format = &sim_e3m2
#define E2M1 .code = 5, .format = &sim_e2m1
#define FP4 .code = 1, .format = &sim_e2m1
#define MN_MAJOR(bytes) .swizzle = (bytes), .transposed = true

PRODUCTS(every_swizzle_in_both_orders,
    {"f16", 16, 128, 256, .a = {F16}, .b = {F16}},
    {"f16", 16, 128, 24, .a = {BF16, MN_MAJOR(0)}, .b = {BF16, MN_MAJOR(0)}, .overwrites = true},
    {"f16", 16, 128, 64, .a = {F16, .swizzle = 32}, .b = {F16, MN_MAJOR(32)}},
    {"f16", 16, 128, 40, .a = {F16, MN_MAJOR(64)}, .b = {F16, .swizzle = 64}},
    {"f16", 16, 128, 72, .a = {F16, .swizzle = 128}, .b = {F16, MN_MAJOR(128)}},
    {"tf32", 32, 128, 8, .a = {TF32, .swizzle = 64}, .b = {TF32}},
    {"tf32", 32, 128, 40, .a = {TF32, MN_MAJOR(128)}, .b = {TF32, MN_MAJOR(128), .negated = true}},
    {"f8f6f4", 8, 128, 48, .a = {E4M3, MN_MAJOR(64)}, .b = {E5M2, MN_MAJOR(0)}},
    {"i8", 8, 128, 48, .a = {.code = 1, .swizzle = 32}, .b = {.code = 0, MN_MAJOR(128)}})

PRODUCTS(narrow_types_and_negation,
    {"f8f6f4", 8, 128, 8, .a = {E2M1, .negated = true}, .b = {E3M2, .swizzle = 128}},
    {"f8f6f4", 8, 128, 16, .a = {E2M3}, .b = {E2M1, .negated = true}, .a_in_tmem = true},
    {"f8f6f4", 8, 128, 16, .a = {E2M1, .negated = true}, .b = {E2M3, .negated = true}, .a_in_tmem = true},
    {"f8f6f4", 8, 128, 8, .a = {E5M2, .negated = true}, .b = {E4M3}, .f16_sums = true},
    {"f16", 16, 128, 8, .a = {F16, .negated = true}, .b = {F16}, .f16_sums = true, .shift = 1})

PRODUCTS(lanes_of_each_shape,
    {"f16", 16, 64, 8, .a = {F16}, .b = {F16}},
    {"f16", 16, 64, 16, .a = {BF16}, .b = {BF16}, .first_lane = 16, .a_in_tmem = true, .shift = 2},
    {"i8", 8, 64, 24, .a = {.code = 0}, .b = {.code = 1}, .a_in_tmem = true},
    {"f16", 16, 128, 8, .a = {F16}, .b = {F16}, .mask = 0xFFFF0421, .overwrites = true},
    {"f16", 16, 256, 48, .a = {F16}, .b = {F16, MN_MAJOR(32)}, .pair = true, .mask = 0x80000006},
    {"f16", 16, 256, 32, .a = {F16}, .b = {F16}, .pair = true, .a_in_tmem = true},
    {"f16", 16, 128, 48, .a = {BF16, .swizzle = 128}, .b = {BF16}, .pair = true},
    {"f8f6f4", 8, 128, 32, .a = {E4M3}, .b = {E4M3}, .pair = true, .a_in_tmem = true})

PRODUCTS(block_scales,
    {"mxf8f6f4.block_scale.scale_vec::1X", 8, 128, 40, .a = {E3M2, .scale_id = 3}, .b = {E2M1, .scale_id = 1}, .scales = 1},
    {"mxf8f6f4.block_scale.block32", 8, 256, 96, .a = {E4M3, .scale_id = 2}, .b = {E5M2, MN_MAJOR(64)}, .scales = 1, .pair = true},
    {"mxf8f6f4.block_scale", 8, 128, 128, .a = {E4M3}, .b = {E4M3, .scale_id = 2}, .scales = 1, .pair = true},
    {"mxf4.block_scale.scale_vec::2X", 4, 128, 8, .a = {FP4, .scale_id = 2, .negated = true}, .b = {FP4}, .scales = 2, .a_in_tmem = true},
    {"mxf4nvf4.block_scale.block32", 4, 128, 16, .a = {FP4}, .b = {FP4, .scale_id = 2}, .scales = 2, .overwrites = true},
    {"mxf4nvf4.block_scale.scale_vec::4X", 4, 128, 16, .a = {FP4, .swizzle = 64}, .b = {FP4}, .scales = 4},
    {"mxf4nvf4.block_scale.block16", 4, 256, 160, .a = {FP4}, .b = {FP4, .swizzle = 32}, .scales = 4, .ue4m3 = true, .pair = true})
// clang-format on

typedef struct copy {
    const char *form;
    unsigned blocks, columns;
    int first_rows[4]; // for each quarter of the lanes
    unsigned lanes;    // that it writes in each, from the address's
    unsigned bits;     // of a value in shared memory
} copy;

static void assert_copy(const copy *c) {
    static struct image expected[2];
    const product bytes = {.bits = 8};
    const input source = {.format = c->bits == 4   ? &sim_e2m1
                                    : c->bits == 6 ? &sim_e2m3
                                                   : NULL,
                          .swizzle = c->blocks == 2 ? 64 : 0};
    unsigned first_lane = c->lanes == 1 ? 19 : 0;
    memset(images, 0x77, sizeof images);
    memset(expected, 0x77, sizeof expected);
    for (unsigned i = 0; i < c->blocks * 4 * c->lanes * 4 * c->columns; i++) {
        unsigned k = i % (4 * c->columns), lane = i / 4 / c->columns % c->lanes;
        unsigned quarter = i / 4 / c->columns / c->lanes % 4, block = i / 16 / c->columns / c->lanes;
        unsigned row = (unsigned)c->first_rows[quarter] + lane;
        uint32_t value = (uint32_t)(sim_mix(block, 32 * row + k) & sim_low_bits(c->bits));
        put_in_shared(images[block].shared, &bytes, &source, row, k, value);
        put_bits(&expected[block].cells[32 * quarter + first_lane + lane][8], (size_t)8 * k, 8,
                 value << (c->bits == 4 ? 2 : 0));
    }
    const char *instruction =
        test_text("cp.cta_group::%u.%s [%u], %llu", c->blocks, c->form, first_lane << 16 | 8,
                  (unsigned long long)descriptor_of(&bytes, &source, 0));
    run_instruction(c->blocks, instruction);
    assert_results_are(expected, c->blocks, instruction);
}

Test(tcgen05, copies_in_every_shape) {
    static const copy copies[] = {
        {"128x256b", 2, 8, {0, 32, 64, 96}, 32, 8},
        {"128x256b.b8x16.b4x16_p64", 1, 8, {0, 32, 64, 96}, 32, 4},
        {"128x128b.b8x16.b6x16_p32", 1, 4, {0, 32, 64, 96}, 32, 6},
        {"64x128b.warpx2::02_13", 1, 4, {0, 32, 0, 32}, 32, 8},
        {"64x128b.warpx2::01_23", 1, 4, {0, 0, 32, 32}, 32, 8},
        {"32x128b.warpx4", 2, 4, {0, 0, 0, 0}, 32, 8},
        {"4x256b", 1, 8, {0, 1, 2, 3}, 1, 8},
    };
    for (size_t i = 0; i < SIM_COUNT_OF(copies); i++) {
        assert_copy(&copies[i]);
    }
}

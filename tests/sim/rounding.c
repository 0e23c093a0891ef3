// The vector code against the definitions that it stands for, and the model's corner cases.
#include "sim/harness.h"

#include "support/widen.h"
#include "target/architecture.h"
#include "tensor/model.h"

#include <math.h>

static uint32_t encode(const sim_format *format, double value) {
    return sim_format_encode(format, value, SIM_TO_NEAREST, false);
}

Test(rounding, every_narrow_value_widens_exactly_and_comes_back) {
    const sim_format *formats[] = {&sim_f16,  &sim_bf16, &sim_e4m3, &sim_e5m2,
                                   &sim_e3m2, &sim_e2m3, &sim_e2m1};
    for (size_t i = 0; i < SIM_COUNT_OF(formats); i++) {
        unsigned wrong = 0;
        for (uint32_t bits = 0; bits < 2U << (formats[i]->exponent_bits + formats[i]->fraction_bits);
             bits++) {
            double value = sim_format_decode(formats[i], bits);
            uint32_t wide = sim_widen(*formats[i], bits);
            wrong += isnan(value) ? !isnan(sim_float(wide))
                                  : wide != sim_float_bits((float)value) || encode(formats[i], value) != bits;
        }
        cr_assert_eq(wrong, 0, "format %zu", i);
    }
}

Test(rounding, narrowing_agrees_with_the_definition_around_every_tie) {
    static const uint32_t tails[] = {0, 1, 0xFFF};
    unsigned wrong = 0;
    for (uint32_t head = 0; head < 1U << 20; head++) {
        for (size_t i = 0; i < SIM_COUNT_OF(tails); i++) {
            uint32_t bits = head << 12 | tails[i];
            wrong += sim_narrow(sim_f16, bits) != encode(&sim_f16, sim_float(bits));
            wrong += sim_narrow(sim_bf16, bits) != encode(&sim_bf16, sim_float(bits));
        }
    }
    cr_assert_eq(wrong, 0);
}

Test(rounding, the_fast_exp2_is_the_rounded_one) {
    static uint32_t input[DATA_WORDS];
    for (unsigned i = 0; i < 1024; i++) {
        input[i] = sim_float_bits((float)(sim_mix(1, i) % 2500000) / 10000 - 125);
    }
    const uint32_t *data = run_for_data(
        (trial){"ld.global.f32 %f1, [%slot]; ex2.approx.ftz.f32 %f1, %f1; st.global.f32 [%slot], %f1;",
                .threads = 1024, .input = input});
    for (unsigned i = 0; i < 1024; i++) {
        cr_assert_eq(data[i], sim_float_bits((float)exp2((double)sim_float(input[i]))));
    }
}

// Random bits, pushed towards one kind of trouble: wide or narrow exponents, zeros, or the largest
// significands.
static uint32_t random_word(uint64_t *state, unsigned style) {
    static const uint32_t keep[] = {UINT32_MAX, 0x87FF87FF, 0x83FF83FF, 0x80008000, 0x00000000, 0xBFFFBFFF};
    static const uint32_t set[] = {0, 0x38003800, 0, 0, 0x3FFF3FFF, 0};
    *state = sim_mix(*state, 0);
    return ((uint32_t)*state & keep[style]) | set[style];
}

static unsigned count_disagreements(const sim_tensor_model *model, const sim_format *format, uint64_t state) {
    sim_panel a = {.count = 0};
    sim_panel b = {.count = 0};
    uint32_t words[3][32];
    unsigned styles[3] = {state % 6, state / 6 % 6, state / 36 % 6};
    for (unsigned registers = 0; registers < 2; registers++) {
        for (unsigned i = 0; i < 64; i++) {
            words[i / 32][i % 32] = random_word(&state, styles[i / 32]);
        }
        sim_panel_add_rows(&a, words[0], format, model);
        sim_panel_add_columns(&b, words[1], format, model);
    }
    uint32_t sums[2][32];
    uint32_t expected[2][32];
    for (unsigned i = 0; i < 64; i++) {
        uint32_t sum = sums[i % 2][i / 2] = random_word(&state, styles[2]);
        for (unsigned slab = 0; slab < a.count; slab += model->group / 8U) {
            sum = sim_tensor_group(model, &a.slabs[slab], &b.slabs[slab], i / 8, i % 8, sum);
        }
        expected[i % 2][i / 2] = sum;
    }
    sim_tensor_multiply(model, &a, &b, (sim_tile){sums[0], sums[1]});
    return memcmp(sums, expected, sizeof sums) != 0;
}

Test(rounding, the_vector_tensor_core_is_the_defined_one) {
    const struct {
        unsigned compute_capability;
        const sim_format *format;
    } kinds[] = {{80, &sim_f16},  {80, &sim_bf16}, {90, &sim_f16},   {90, &sim_bf16},
                 {89, &sim_e4m3}, {90, &sim_e5m2}, {120, &sim_e4m3}, {120, &sim_e5m2}};
    for (size_t i = 0; i < SIM_COUNT_OF(kinds); i++) {
        unsigned bits = 1U + kinds[i].format->exponent_bits + kinds[i].format->fraction_bits;
        const sim_tensor_model *model =
            sim_tensor_model_for(kinds[i].compute_capability, bits,
                                 kinds[i].compute_capability == 90 ? SMF_SIM_WGMMA : SMF_SIM_MMA_SYNC);
        unsigned wrong = 0;
        for (uint64_t state = 0; state < 2160; state++) {
            wrong += count_disagreements(model, kinds[i].format, state);
        }
        cr_assert_eq(wrong, 0, "kind %zu", i);
    }
}

// a0 * b0 + a1 * b1 + c in bf16, with the pairs as words.
static uint32_t two_products(uint32_t a, uint32_t b, uint32_t c) {
    const char *body = test_text("setp.eq.u32 %%p1, %%t, 0; selp.b32 %%r1, %u, 0, %%p1; selp.b32 %%r2, %u, "
                                 "0, %%p1; mov.b32 %%f0, %u; %s",
                                 a, b, c,
                                 "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%f0, %f1, %f2, %f3}, "
                                 "{%r1, 0, 0, 0}, {%r2, 0}, {%f0, %f0, %f0, %f0};"
                                 "st.global.f32 [%slot], %f0;");
    return run_for_data((trial){.body = body})[0];
}

// The answers are those of an H100.
Test(rounding, zeros_infinities_and_cancellation) {
    cr_assert_eq(two_products(0x0000, 0x7F7F, 0x30FFFFFF), 0x30FFFFFF,
                 "a zero product does not raise the exponent");
    cr_assert_eq(two_products(0x3F803F80, 0xBF803F80, 0x30FFFFFF), 0, "products that cancel do");
    cr_assert_eq(two_products(0x7F80, 0x3F80, 0), 0x7F800000);
    cr_assert_eq(two_products(0x7F80, 0x0000, 0), SIM_F32_NAN);
    cr_assert_eq(two_products(0x7F80, 0x3F80, 0xFF800000), SIM_F32_NAN);
    cr_assert_eq(two_products(0x7F7F, 0x7F7F, 0), 0x7F800000);
    cr_assert_eq(two_products(0x7F7F7F7F, 0xFF7F7F7F, 0x3F800000), 0);
    cr_assert_eq(two_products(0x7F7FFF80, 0x7F7F3F80, 0), 0xFF800000);
    cr_assert_eq(two_products(0, 0, 0x80000000), 0);
    cr_assert_eq(two_products(0, 0, 0x00000123), 0x123);
}

// The simulator keeps a table of its own, so that it can contradict the planner.
Test(rounding, the_planner_believes_what_the_simulator_does) {
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        const smf_architecture *architecture = smf_architecture_find(smf_compute_capability_at(i));
        const sim_tensor_model *wide = sim_tensor_model_for(architecture->cc, 16, SMF_SIM_MMA_SYNC);
        const sim_tensor_model *narrow = sim_tensor_model_for(
            architecture->cc, 8,
            architecture->features & SMF_FEATURE_WGMMA ? SMF_SIM_WGMMA : SMF_SIM_MMA_SYNC);
        cr_assert(wide->group == architecture->rounding_16bit.group &&
                      wide->fraction_bits == architecture->rounding_16bit.fraction_bits,
                  "%s", architecture->name);
        cr_assert_eq(narrow && !narrow->through_f16 ? narrow->group : 0, architecture->rounding_fp8.group,
                     "%s", architecture->name);
    }
}

Test(rounding, the_evidence_is_reported) {
    cr_assert_eq(smf_sim_rounding_evidence(90, 8), SMF_SIM_ROUNDING_RECORDED);
    cr_assert_eq(smf_sim_rounding_evidence(120, 16), SMF_SIM_ROUNDING_PUBLISHED);
    cr_assert_eq(smf_sim_rounding_evidence(87, 16), SMF_SIM_ROUNDING_ASSUMED);
    cr_assert_eq(smf_sim_rounding_evidence(86, 8), SMF_SIM_ROUNDING_NONE);
    cr_assert_eq(smf_sim_mma_evidence(100, SMF_SIM_MMA_SYNC, 16), SMF_SIM_ROUNDING_RECORDED);
    cr_assert_eq(smf_sim_mma_evidence(100, SMF_SIM_TCGEN05, 16), SMF_SIM_ROUNDING_PUBLISHED);
    cr_assert_eq(smf_sim_mma_evidence(103, SMF_SIM_TCGEN05, 4), SMF_SIM_ROUNDING_ASSUMED);
    cr_assert_eq(smf_sim_mma_evidence(120, SMF_SIM_TCGEN05, 8), SMF_SIM_ROUNDING_NONE);
    cr_assert_eq(smf_sim_mma_evidence(120, SMF_SIM_SCALED_MMA_SYNC, 4), SMF_SIM_ROUNDING_PUBLISHED);
    cr_assert_eq(smf_sim_mma_evidence(100, SMF_SIM_WGMMA, 16), SMF_SIM_ROUNDING_NONE);
}

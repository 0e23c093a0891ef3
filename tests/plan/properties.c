/* What must hold of any plan, over seeded shapes and every served device. */
#include "plan/plans.h"
#include "plan/problem.h"

#include <smforge/config.h>

#include <stdlib.h>

enum {
    PLANS_PER_DEVICE = 12
};

static int pick(unsigned *seed, int low, int high) {
    return low + rand_r(seed) % (high - low + 1);
}

/* Small sizes are as likely as large ones. */
static int pick_size(unsigned *seed, int bits) {
    return pick(seed, 1, 1 << pick(seed, 0, bits));
}

static const char *random_profile(unsigned *seed, const char *device, bool bit_exact) {
    static const char *const dtypes[] = {"f16", "bf16", "fp8", "f32"};
    const char *dtype = dtypes[pick(seed, 0, 3)];
    int max_tokens = pick_size(seed, 15), n = pick_size(seed, 18);
    int k = pick_size(seed, 11);
    k *= pick(seed, 0, 3) ? 16 : 1;
    int kv_heads = pick(seed, 1, 8), heads = kv_heads * pick_size(seed, 6), head_dim = 8 * pick(seed, 1, 32);
    int window = pick(seed, 0, 1) ? pick_size(seed, 12) : 0;
    return test_text("targets: [%s]\ndtype: %s\nprefix_continuation_bit_exact: %s\ntokens: {max: %d}\nops:\n"
                     "  - {name: g, gemm: {n: %d, k: %d}}\n"
                     "  - {name: a, attention: {heads: %d, kv_heads: %d, head_dim: %d, window: %d}}\n",
                     device, dtype, bit_exact ? "true" : "false", max_tokens, n, k, heads, kv_heads, head_dim,
                     window);
}

static bool unconditional_routes_cover_each_row_once(const smf_op_plan *op) {
    int64_t next = 1;
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++) {
        if (route->when)
            continue;
        if (route->min_rows != next || route->max_rows < next)
            return false;
        next = route->max_rows + 1;
    }
    return next == op->max_tokens + 1;
}

static bool every_variant_is_routed_or_has_a_reason(const smf_op_plan *op) {
    size_t routed = 0;
    for (size_t i = 0; i < op->route_count; i++) {
        bool is_first = true;
        for (size_t j = 0; j < i; j++)
            is_first &= strcmp(op->routes[i].variant, op->routes[j].variant) != 0;
        routed += is_first;
    }
    size_t explained = 0;
    for (size_t i = 0; i < op->rejection_count; i++)
        explained += op->rejections[i].reason[0] != '\0';
    return routed + explained == smf_variant_table_of(op->desc.kind)->variant_count;
}

static void assert_sound(const smf_target_plan *target, bool bit_exact, const char *profile) {
    const smf_architecture *architecture = smf_architecture_find(target->cc);
    for (const smf_kernel *kernel = target->kernels; kernel < target->kernels + target->kernel_count;
         kernel++)
        cr_assert(kernel->shared_bytes <= architecture->shared_optin_per_block &&
                      kernel->threads * kernel->register_budget <= architecture->registers_per_sm,
                  "%s does not fit:\n%s", kernel->name, profile);
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        cr_assert(unconditional_routes_cover_each_row_once(op), "%s:\n%s", op->desc.name, profile);
        cr_assert(every_variant_is_routed_or_has_a_reason(op), "%s:\n%s", op->desc.name, profile);
        cr_assert(!bit_exact || smf_op_plan_is_bit_exact(op, target->cc), "%s:\n%s", op->desc.name, profile);
    }
}

Test(properties, random_shapes_on_every_device) {
    unsigned seed = 1;
    size_t served = 0;
    for (size_t i = 0; smf_catalogue_name(i); i++) {
        smf_error error;
        smf_device_properties device = smf_device_properties_default();
        ASSERT_OK(smf_device_describe(smf_catalogue_name(i), &device, &error));
        if (!smf_architecture_find(smf_device_cc(&device)))
            continue;
        served++;
        for (int round = 0; round < PLANS_PER_DEVICE; round++) {
            bool bit_exact = round % 3 != 0;
            const char *profile = random_profile(&seed, smf_catalogue_name(i), bit_exact);
            assert_sound(plan_of(profile)->targets, bit_exact, profile);
        }
    }
    cr_assert_geq(served, 13);
}

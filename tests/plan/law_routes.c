/* Laws of a plan's routes and kernels. */
#include "plan/laws.h"

#include "ops/kind.h"
#include "plan/problem.h"

#include <smforge/builder.h>

#include <inttypes.h>

/* A route with a condition must come before the one that takes the rest of its rows. */
smf_status routes_cover_each_row_count_once(const sample *drawn, smf_plan *plan, smf_error *error) {
    (void)drawn;
    EACH_OP(op, plan) {
        int64_t next = 1;
        EACH_ROUTE(route, op) {
            REQUIRE(route->min_rows == next && route->max_rows >= next && route->max_rows <= op->max_tokens,
                    "%s: %s takes rows %" PRId64 " to %" PRId64 ", where %" PRId64 " is next", op->desc.name,
                    route->variant, route->min_rows, route->max_rows, next);
            next = route->when ? next : route->max_rows + 1;
        }
        REQUIRE(next == op->max_tokens + 1, "%s: no route takes %" PRId64 " rows", op->desc.name, next);
    }
    return SMF_OK;
}

static const smf_route *first_route_of(const smf_op_plan *op, const char *variant) {
    EACH_ROUTE(route, op)
        if (strcmp(route->variant, variant) == 0)
            return route;
    return NULL;
}

static size_t variants_that_apply(const smf_op_desc *op) {
    const smf_variant_table *table = smf_variant_table_of(op->kind);
    size_t count = 0;
    EACH(smf_variant, variant, table->variants, table->variant_count)
        count += !table->applies || table->applies(variant, op);
    return count;
}

smf_status every_variant_is_routed_or_has_a_reason(const sample *drawn, smf_plan *plan, smf_error *error) {
    EACH_OP(op, plan) {
        size_t count = op->rejection_count;
        EACH_ROUTE(route, op) {
            REQUIRE(!sample_excludes(drawn, route->variant), "%s is excluded, and has a route",
                    route->variant);
            count += route == first_route_of(op, route->variant);
        }
        EACH(smf_rejection, rejection, op->rejections, op->rejection_count)
            REQUIRE(*rejection->reason && !strstr(rejection->reason, "nan"), "%s was rejected for '%s'",
                    rejection->variant, rejection->reason);
        REQUIRE(count == variants_that_apply(&op->desc), "%s accounts for %zu variants, which is not all",
                op->desc.name, count);
    }
    return SMF_OK;
}

static bool is_launched(const smf_plan *plan, const smf_kernel *kernel) {
    EACH_OP(op, plan)
        EACH_ROUTE(route, op)
            EACH(smf_launch, launch, route->launches, route->launch_count)
                if (&plan->targets->kernels[launch->kernel] == kernel)
                    return true;
    return false;
}

/* Registers come in eights for each thread, and a warp takes all of its own from one quarter of the SM. */
static int64_t registers_taken(const smf_kernel *kernel) {
    return smf_round_up(kernel->threads, 4 * 32) * smf_round_up(kernel->register_budget, 8);
}

smf_status kernels_fit_the_device(const sample *drawn, smf_plan *plan, smf_error *error) {
    const smf_device_properties *device = &drawn->device;
    const smf_architecture *architecture = smf_architecture_find(plan->targets->cc);
    int64_t shared = smf_min(device->shared_memory_optin_bytes, architecture->shared_optin_per_block);
    int64_t registers = smf_min(device->registers_per_sm ? device->registers_per_sm : INT32_MAX, 64 << 10);
    EACH_KERNEL(kernel, plan) {
        REQUIRE(is_launched(plan, kernel), "no route launches %s", kernel->name);
        REQUIRE(kernel->shared_bytes <= shared, "%s takes %d B of shared memory, and %" PRId64 " are there",
                kernel->name, kernel->shared_bytes, shared);
        REQUIRE(kernel->threads % 32 == 0 && kernel->threads <= device->max_threads_per_block &&
                    kernel->register_budget <= 255 && registers_taken(kernel) <= registers,
                "%s has %d threads of %d registers", kernel->name, kernel->threads, kernel->register_budget);
        REQUIRE(!kernel->family_specific ||
                    (plan->targets->cc >= SMF_CC_SM100 &&
                     smf_cubin_carries_over(plan->targets->cc, smf_device_cc(device))),
                "%s needs a card of its target's family", kernel->name);
        REQUIRE(!kernel->architecture_specific || plan->targets->cc == SMF_CC_SM90, "%s needs sm_90a",
                kernel->name);
    }
    return SMF_OK;
}

static bool can_have_tensor_cores(const sample *drawn, const smf_op_desc *op) {
    static const int first_cc[] = {
        [SMF_DTYPE_F32] = INT32_MAX, [SMF_DTYPE_F16] = 75, [SMF_DTYPE_BF16] = 80, [SMF_DTYPE_FP8_E4M3] = 89};
    int first = first_cc[op->input_dtype];
    if (op->activation_scales >= SMF_ACTIVATIONS_NVFP4)
        first = op->packing == SMF_PACKING_TILES ? SMF_CC_SM100 : first;
    else if (op->activation_scales && op->weight_format != SMF_WEIGHTS_INT8)
        first = (int)smf_min(first, first_cc[SMF_DTYPE_FP8_E4M3]);
    else if (op->activation_scales && op->k <= 65536)
        first = 75;
    if (op->kind == SMF_OP_LATENT_ATTENTION || op->kind == SMF_OP_INDEXER)
        return drawn->device.has_tensor_cores && (int)smf_device_cc(&drawn->device) >= first &&
               (op->head_dim | op->latent_dim) % 16 == 0 &&
               (op->kind == SMF_OP_INDEXER ? op->heads <= 128 && op->head_dim <= 128
                                           : op->head_dim <= 640 && op->latent_dim <= 512);
    return drawn->device.has_tensor_cores && (int)smf_device_cc(&drawn->device) >= first &&
           (op->weight_format || (op->k + op->head_dim) % 16 == 0) && op->head_dim <= 512 &&
           smf_kind_has_tensor_cores(op->kind);
}

static bool warns_of_plain_kernels(const smf_plan *plan, const smf_op_desc *op) {
    const smf_strings *warnings = &plan->targets->warnings;
    for (size_t i = 0; i < warnings->count; i++)
        if (strstr(warnings->items[i], op->name) && strstr(warnings->items[i], "plain"))
            return true;
    return false;
}

/* Without bit-exactness, a plain kernel may win a range of rows, or be all that is left. */
smf_status tensor_cores_are_used_where_they_can_be(const sample *drawn, smf_plan *plan, smf_error *error) {
    EACH_OP(op, plan) {
        bool can = can_have_tensor_cores(drawn, &op->desc);
        EACH_ROUTE(route, op) {
            bool does = route->numerics.mma != SMF_MMA_NONE;
            REQUIRE(does == can || (can && !drawn->bit_exact), "%s: %s %s tensor cores", op->desc.name,
                    route->variant, does ? "cannot have" : "should have");
            REQUIRE(does || !smf_kind_has_tensor_cores(op->desc.kind) ||
                        warns_of_plain_kernels(plan, &op->desc),
                    "%s: nothing warns of %s", op->desc.name, route->variant);
        }
    }
    return SMF_OK;
}

static bool excludes_all_of_an_op(const sample *drawn, const smf_plan *every_variant) {
    EACH_OP(op, every_variant) {
        bool has_one_left = false;
        EACH_ROUTE(route, op)
            has_one_left |= !route->when && !sample_excludes(drawn, route->variant);
        if (!has_one_left)
            return true;
    }
    return false;
}

/* Every shape that is drawn has a variant, on a device as large as its architecture. */
smf_status the_refusal_is_justified(const sample *drawn, const smf_error *refusal, smf_error *error) {
    REQUIRE(refusal->status == SMF_ERROR_UNSUPPORTED, "it is refused: %s", refusal->message);
    sample unrestricted = *drawn;
    unrestricted.exclude[0] = NULL;
    smf_plan *plan = NULL;
    smf_error cause;
    if (sample_plan(&unrestricted, SMF_PLAN_EVERY_VARIANT, &plan, &cause) != SMF_OK) {
        REQUIRE(drawn->is_cramped &&
                    (strstr(cause.message, "shared memory") || strstr(cause.message, "an SM")),
                "it is refused: %s", cause.message);
        return SMF_OK;
    }
    bool is_justified = excludes_all_of_an_op(drawn, plan) && strstr(refusal->message, "exclude");
    smf_plan_destroy(plan);
    REQUIRE(is_justified, "it is refused, though variants are left: %s", refusal->message);
    return SMF_OK;
}

/* Numerics signatures, and the bit-exactness that follows from them. */
#include "engine/plan.h"

#include "base/arithmetic.h"
#include "base/text.h"

#include <string.h>

enum {
    SIGNATURE_BYTES = 256
};

static const char *const instructions[] = {[SMF_MMA_WARP] = "mma",
                                           [SMF_MMA_WARPGROUP] = "wgmma",
                                           [SMF_MMA_TCGEN05] = "tcgen05",
                                           [SMF_MMA_WARP_SCALED] = "scaled-mma"};

static void append_rounding(smf_text *text, const smf_numerics *numerics, smf_dtype input,
                            smf_compute_capability runs_on) {
    const smf_architecture *architecture = smf_architecture_find(runs_on);
    bool is_fp8 = input == SMF_DTYPE_FP8_E4M3 || numerics->mma_k == SMF_FP8_MMA_K;
    smf_mma_rounding rounding = {0};
    /* No recording shows how Blackwell's own instructions round. */
    if (architecture && numerics->mma != SMF_MMA_TCGEN05 && numerics->mma != SMF_MMA_WARP_SCALED)
        rounding = is_fp8 ? architecture->rounding_fp8 : architecture->rounding_16bit;
    /* Where wgmma is the native fp8 instruction, mma.sync is emulated and rounds otherwise. */
    bool is_emulated = is_fp8 && numerics->mma == SMF_MMA_WARP && architecture &&
                       (architecture->features & SMF_FEATURE_WGMMA);
    if (rounding.group > 0 && !is_emulated)
        smf_text_append(text, "/g%df%d", (int)smf_min(numerics->mma_k, rounding.group),
                        rounding.fraction_bits);
    else /* With no model of the rounding, only the very same instruction is known to agree. */
        smf_text_append(text, "/%s-k%d", instructions[numerics->mma], numerics->mma_k);
}

size_t smf_numerics_format(const smf_numerics *numerics, smf_dtype input, smf_compute_capability runs_on,
                           char *text, size_t size) {
    smf_text signature = smf_text_over(text, size);
    smf_text_append(&signature, "%s/%s", smf_dtype_name(input), numerics->recipe);
    if (numerics->mma != SMF_MMA_NONE && numerics->mma_k > 0)
        append_rounding(&signature, numerics, input, runs_on);
    if (numerics->depends_on_batch)
        smf_text_append(&signature, "/batch-dependent");
    return signature.length;
}

bool smf_numerics_agree(const smf_numerics *a, const smf_numerics *b, smf_dtype input,
                        smf_compute_capability runs_on) {
    char first[SIGNATURE_BYTES], second[SIGNATURE_BYTES];
    return !a->depends_on_batch &&
           smf_numerics_format(a, input, runs_on, first, sizeof first) < sizeof first &&
           smf_numerics_format(b, input, runs_on, second, sizeof second) < sizeof second &&
           strcmp(first, second) == 0;
}

bool smf_op_plan_is_bit_exact(const smf_op_plan *op, smf_compute_capability runs_on) {
    for (size_t i = 0; i < op->route_count; i++)
        if (!smf_numerics_agree(&op->routes[i].numerics, &op->routes[0].numerics, op->desc.input_dtype,
                                runs_on))
            return false;
    return true;
}

bool smf_target_plan_is_bit_exact(const smf_target_plan *target, smf_compute_capability runs_on) {
    for (size_t i = 0; i < target->op_count; i++)
        if (!smf_op_plan_is_bit_exact(&target->ops[i], runs_on))
            return false;
    return true;
}

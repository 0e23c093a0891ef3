/* What the runtime of release 0.1.0 knows. */
#include "engine/features.h"

#include "base/arithmetic.h"

#include <string.h>

#define FLOATS "f32 f16 bf16"
#define STRIDED(tensor) " " #tensor " " #tensor "_token_stride " #tensor "_head_stride"
#define COMMON "workspace sm_count"

/* This list is frozen: a name added here would let 0.1.0 misread an engine. A feature's name is a row's
 * prefix followed by one of that row's names. */
static const struct {
    const char *prefix, *names;
} known[] = {
    {"", "gemm attention norm rotary activation cache_write quantize"},
    {"function.", "min max ceil_div round_up"},

    {"gemm.", "n k scales"},
    {"gemm.scales.", "token_channel"},
    {"gemm.dtype.", FLOATS " fp8"},
    {"gemm.weight_dtype.", FLOATS " fp8"},
    {"gemm.output_dtype.", FLOATS},
    {"gemm.variable.", COMMON " m x w y bias x_stride w_stride y_stride x_scale w_scale y_f32 n k"},

    {"attention.", "heads kv_heads head_dim window scale softcap causal"},
    {"attention.dtype.", FLOATS},
    {"attention.weight_dtype.", FLOATS},
    {"attention.output_dtype.", FLOATS},
    {"attention.variable.",
     COMMON " tokens sequences pages page_size max_query_len max_kv_len k_cache v_cache lse block_table "
            "query_starts kv_lengths table_stride k_page_stride k_token_stride k_head_stride v_page_stride "
            "v_token_stride v_head_stride out_f32 heads kv_heads" STRIDED(q) STRIDED(out)},

    {"norm.", "width heads type epsilon weight_plus_one weight_per_head"},
    {"norm.type.", "layer"},
    {"norm.dtype.", FLOATS},
    {"norm.variable.", COMMON " tokens weight bias out_f32" STRIDED(x) STRIDED(residual) STRIDED(y)},

    {"rotary.", "heads kv_heads head_dim rotary_dim interleaved"},
    {"rotary.dtype.", FLOATS},
    {"rotary.variable.", COMMON " tokens positions cos sin table_rows table_stride out_f32" STRIDED(q)
                             STRIDED(k) STRIDED(q_out) STRIDED(k_out)},

    {"activation.", "width function gated"},
    {"activation.function.", "gelu gelu_tanh relu"},
    {"activation.dtype.", FLOATS},
    {"activation.variable.", COMMON " tokens x up x_stride y y_stride out_f32"},

    {"cache_write.", "kv_heads head_dim"},
    {"cache_write.dtype.", FLOATS},
    {"cache_write.variable.",
     COMMON " tokens slots pages page_size k_cache_page_stride v_cache_page_stride" STRIDED(k) STRIDED(v)
         STRIDED(k_cache) STRIDED(v_cache)},

    {"quantize.", "width"},
    {"quantize.dtype.", FLOATS},
    {"quantize.output_dtype.", "fp8"},
    {"quantize.variable.", COMMON " tokens x x_stride y y_stride scale out_f32"},

    {"smf_plan.", "name targets cpu provenance.merge_key"},
    {"smf_target_plan.",
     "cc device_name keep_ptx min_driver nvrtc_version nvrtc_build_id ops kernels warnings.items"},
    {"smf_kernel.",
     "name source defines.items architecture_specific threads shared_bytes register_budget registers "
     "static_shared_bytes cubin ptx custom.entry custom.alternative custom.require "
     "custom.parameter_bytes custom.rejections"},
    {"smf_op_plan.",
     "desc.name desc.kind desc.input_dtype desc.weight_dtype desc.output_dtype desc max_tokens "
     "max_context alignment tensor_core_rule routes rejections"},
    {"smf_rejection.", "variant reason"},
    {"smf_route.", "variant min_rows max_rows when numerics.recipe numerics.mma numerics.mma_k "
                   "numerics.depends_on_batch workspace_bytes zeroed_bytes launches boundaries.rows "
                   "boundaries.columns boundaries.depth"},
    {"smf_launch.", "kernel when grid dependent_launch arguments"},
    {"smf_argument.", "value map"},
    {"smf_tensor_map.", "element_bytes rank swizzle_bytes l2_promotion_bytes base dims byte_strides box"},
};

bool smf_is_in_version_1(const char *feature) {
    for (size_t i = 0; i < SMF_COUNT_OF(known); i++) {
        size_t length = strlen(known[i].prefix);
        const char *names = strncmp(feature, known[i].prefix, length) == 0 ? known[i].names : "";
        for (const char *end; *names; names = end + (*end == ' ')) {
            end = strchrnul(names, ' ');
            if (strncmp(feature + length, names, (size_t)(end - names)) == 0 &&
                !feature[length + (size_t)(end - names)])
                return true;
        }
    }
    return false;
}

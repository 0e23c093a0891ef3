/* The JSON report of `smforge bench`, and the speed targets that it sums up. */
#include "bench/bench.h"
#include "internal/engines.h"
#include "internal/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Each of these returns a case's figure, or 0 or a non-finite value if the case has none. */
static double speed_ratio(const bench_case *item) {
    return item->baseline_seconds / item->seconds;
}

static double bandwidth_share(const bench_results *results, const bench_case *item) {
    return item->bytes / item->seconds / results->copy_rate;
}

static double roofline_share(const bench_results *results, const bench_case *item) {
    double compute_share = item->flops / item->seconds / results->peak_rates[item->desc->input_dtype];
    return fmax(compute_share, bandwidth_share(results, item));
}

static bool is_figure(double value) {
    return isfinite(value) && value > 0;
}

typedef enum measure {
    SPEED,      /* against the baseline */
    OVER_DENSE, /* the speed against the same shape, not quantised */
    BANDWIDTH,  /* as a share of the copy's */
    TIME,       /* against the baseline; lower is better */
    EXACT_TIME, /* against an engine that is not bit-exact, in every section; lower is better */
    LAYER_TIME, /* against the baseline, each with the rest of its layer; lower is better */
} measure;

typedef struct speed_target {
    const char *name, *work;
    smf_backend backend;
    measure measure;
    bench_section section;
    int64_t min_rows, max_rows, min_kv_len; /* select the cases; 0 for no limit */
    double mean_limit, worst_limit;         /* mean_limit is 0 for none */
    const char *needs;                      /* what a run needs in order to measure it */
    bool (*takes)(const smf_op_desc *op);   /* NULL for every operation */
} speed_target;

static bool is_dense(const smf_op_desc *op) {
    return !bench_is_quantised(op) && !bench_is_latent(op);
}

static bool is_like_deepseek(const smf_op_desc *op) {
    return op->kind == SMF_OP_LATENT_ATTENTION && op->head_dim == 576 && op->latent_dim == 512 &&
           !op->top_k && !bench_is_quantised(op);
}

static bool is_latent_with_16_heads(const smf_op_desc *op) {
    return op->kind == SMF_OP_LATENT_ATTENTION && op->heads == 16 && !op->top_k && !bench_is_quantised(op);
}

static bool has_4_bits(const smf_op_desc *op) {
    return smf_weight_traits_of(op->weight_format)->bits == 4;
}

static bool has_8_bits(const smf_op_desc *op) {
    return smf_weight_traits_of(op->weight_format)->bits == 8;
}

/* A smaller GEMM's time is mostly its launch. */
static bool is_large_with_4_bits(const smf_op_desc *op) {
    return has_4_bits(op) && 2.0 * (double)op->n * (double)op->k > 200e6;
}

static bool is_fp8(const smf_op_desc *op) {
    return op->weight_format == SMF_WEIGHTS_FP8;
}

static bool is_fp8_block(const smf_op_desc *op) {
    return op->weight_format == SMF_WEIGHTS_FP8_BLOCK;
}

static bool chooses_experts(const smf_op_desc *op) {
    return op->grouping != SMF_GROUPING_BY_HEAD;
}

static bool is_microscaled(const smf_op_desc *op) {
    return op->packing == SMF_PACKING_TILES;
}

static bool is_recurrence(const smf_op_desc *op) {
    return op->kind == SMF_OP_RECURRENCE;
}

static const speed_target targets[] = {
    {"gemm", "GEMM, speed against cuBLASLt", SMF_BACKEND_CUDA, SPEED, BENCH_GEMM, 0, 0, 0, 0.95, 0.8,
     "section gemm and cuBLASLt", is_dense},
    {"prefill_attention", "prefill attention, speed against PyTorch", SMF_BACKEND_CUDA, SPEED, BENCH_PREFILL,
     0, 0, 1024, 0, 0.9, "section prefill, 1024 tokens and PyTorch", is_dense},
    {"decode_gemm", "decode GEMM, share of copy bandwidth", SMF_BACKEND_CUDA, BANDWIDTH, BENCH_GEMM, 0, 16, 0,
     0, 0.85, "section gemm, up to 16 rows", is_dense},
    {"decode_attention", "long-context decode, share of copy bandwidth", SMF_BACKEND_CUDA, BANDWIDTH,
     BENCH_DECODE, 0, 0, 8192, 0, 0.85, "section decode and a context of 8192", is_dense},
    {"mixed_batch", "mixed batch, time against its parts", SMF_BACKEND_CUDA, TIME, BENCH_MIXED, 0, 0, 0, 0,
     1.05, "section mixed", NULL},
    {"loose_bound", "128k length bound, time against a tight one", SMF_BACKEND_CUDA, TIME, BENCH_BOUND, 0, 0,
     131072, 0, 1.1, "section bound and a context of 131072", NULL},
    {"bit_exact", "bit-exactness on, time against off", SMF_BACKEND_CUDA, EXACT_TIME, 0, 0, 0, 0, 0, 1.05,
     "--against an engine that is not bit-exact", NULL},
    {"int4_decode", "int4 decode, speed against PyTorch", SMF_BACKEND_CUDA, SPEED, BENCH_GEMM, 0,
     BENCH_DECODE_ROWS, 0, 0, 1.0, "int4 weights in bf16, and PyTorch", has_4_bits},
    {"4_bit_decode", "large 4-bit decode, speed against 16 bits", SMF_BACKEND_CUDA, OVER_DENSE, BENCH_GEMM, 0,
     BENCH_DECODE_ROWS, 0, 0, 3.0, "4-bit weights beside dense ones of over 200 MB", is_large_with_4_bits},
    {"4_bit_prefill", "4-bit prefill, speed against 16 bits", SMF_BACKEND_CUDA, OVER_DENSE, BENCH_GEMM, 2048,
     2048, 0, 0, 0.85, "4-bit weights beside dense ones, and 2048 rows", has_4_bits},
    {"fp8", "fp8 weights, speed against cuBLASLt", SMF_BACKEND_CUDA, SPEED, BENCH_GEMM, 0, 0, 0, 0, 0.95,
     "native fp8 weights and cuBLASLt", is_fp8},
    {"fp8_block", "fp8 blocks, speed against cuBLASLt's fp8", SMF_BACKEND_CUDA, SPEED, BENCH_GEMM, 0, 0, 0, 0,
     0.85, "native fp8_block weights and cuBLASLt", is_fp8_block},
    {"microscaled", "NVFP4 and MX, speed against cuBLASLt", SMF_BACKEND_CUDA, SPEED, BENCH_GEMM, 0, 0, 0, 0,
     0.95, "native NVFP4, MXFP4 or MXFP8 weights and cuBLASLt", is_microscaled},
    {"fp8_cache", "long decode on an fp8 cache, speed against 16 bits", SMF_BACKEND_CUDA, OVER_DENSE,
     BENCH_DECODE, 0, 0, 8192, 0, 1.7, "an fp8 cache beside a 16-bit one, and a context of 8192",
     bench_is_quantised},
    {"experts_decode", "experts in decode, share of copy bandwidth", SMF_BACKEND_CUDA, BANDWIDTH,
     BENCH_EXPERTS, 0, BENCH_DECODE_ROWS, 0, 0, 0.85, "section experts, up to 16 tokens", chooses_experts},
    {"experts_prefill", "experts in prefill, speed against PyTorch", SMF_BACKEND_CUDA, SPEED, BENCH_EXPERTS,
     2048, 0, 0, 0, 1.0, "section experts in bf16, 2048 tokens and PyTorch", chooses_experts},
    {"experts_dense", "experts in prefill, speed against a dense GEMM", SMF_BACKEND_CUDA, OVER_DENSE,
     BENCH_EXPERTS, 2048, 0, 0, 0, 0.85,
     "section experts beside a gemm of one expert's shape, and 2048 tokens", chooses_experts},
    {"recurrent_decode", "recurrent decode, share of copy bandwidth", SMF_BACKEND_CUDA, BANDWIDTH,
     BENCH_RECURRENT, 0, 0, 0, 0, 0.85, "section recurrent", is_recurrence},
    {"recurrent_prefill", "recurrent layer in prefill, time against chunks", SMF_BACKEND_CUDA, LAYER_TIME,
     BENCH_RECURRENT, 2048, 0, 0, 0, 1.25, "section recurrent on a whole layer, 2048 tokens and PyTorch",
     is_recurrence},
    {"latent_decode", "latent decode with 16 heads, share of copy bandwidth", SMF_BACKEND_CUDA, BANDWIDTH,
     BENCH_DECODE, 0, 0, 8192, 0, 0.85, "latent attention with 16 heads, and a context of 8192",
     is_latent_with_16_heads},
    {"latent_prefill", "a latent layer's prefill, time against the expanded form", SMF_BACKEND_CUDA,
     LAYER_TIME, BENCH_PREFILL, 2048, 2048, 0, 0, 1.25,
     "latent attention of DeepSeek's sizes, 2048 tokens, cuBLASLt and PyTorch", is_like_deepseek},
    {"cpu_gemm_512", "CPU GEMM at 512 rows, speed against OpenBLAS", SMF_BACKEND_CPU, SPEED, BENCH_GEMM, 512,
     512, 0, 0, 0.8, "f32, 512 rows and OpenBLAS", is_dense},
    {"cpu_gemm_1", "CPU GEMM at one row, speed against OpenBLAS", SMF_BACKEND_CPU, SPEED, BENCH_GEMM, 1, 1, 0,
     0, 1.0, "f32, one row and OpenBLAS", is_dense},
    {"cpu_4_bit", "CPU 4-bit GEMM at one row, speed against dense", SMF_BACKEND_CPU, OVER_DENSE, BENCH_GEMM,
     1, 1, 0, 0, 2.5, "4-bit weights beside dense ones, and one row", has_4_bits},
    {"cpu_8_bit", "CPU 8-bit GEMM at one row, speed against dense", SMF_BACKEND_CPU, OVER_DENSE, BENCH_GEMM,
     1, 1, 0, 0, 1.6, "8-bit weights beside dense ones, and one row", has_8_bits},
};

/* Returns 0 unless the layer's other operations were all timed, each on this batch or on as many rows. */
static double layer_time_ratio(const bench_results *results, const bench_case *recurrence) {
    int prefix = bench_layer_prefix(recurrence->desc), others = 0;
    double rest = 0;
    for (size_t i = 0; prefix >= 0 && i < results->cases.count; i++) {
        const bench_case *item = &results->cases.items[i];
        bool is_same_work = item->sizes.rows == bench_call_shape(&recurrence->sizes).rows ||
                            memcmp(&item->sizes, &recurrence->sizes, sizeof item->sizes) == 0;
        if (item == recurrence || item->section != BENCH_RECURRENT || !is_same_work ||
            bench_layer_prefix(item->desc) != prefix ||
            strncmp(item->desc->name, recurrence->desc->name, (size_t)prefix) != 0)
            continue;
        rest += item->seconds;
        others += item->seconds > 0;
    }
    int needed = recurrence->desc->rule == SMF_RULE_MAMBA2 ? 4 : 5; /* Mamba 2 has no recurrent_gates */
    return others >= needed && recurrence->seconds > 0 && recurrence->baseline_seconds > 0
               ? (rest + recurrence->seconds) / (rest + recurrence->baseline_seconds)
               : 0;
}

/* DeepSeek V3's projections have the same FLOPs in either form, and are taken to run at the measured peak. */
static double latent_layer_time_ratio(const bench_results *results, const bench_case *item) {
    const double weights_per_head = 7168.0 * (1536 + 576) / 128 + 1536 * 192 + 512 * 256 + 128 * 7168;
    double rest = 2 * weights_per_head * item->desc->heads * (double)bench_call_shape(&item->sizes).rows /
                  results->peak_rates[item->desc->input_dtype];
    return is_figure(speed_ratio(item)) ? (rest + item->seconds) / (rest + item->baseline_seconds) : 0;
}

/* Returns 0 for a case that does not count towards the target. */
static double figure_of(const bench_results *results, const speed_target *target, const bench_case *item) {
    if (target->takes && !target->takes(item->desc))
        return 0;
    if (target->measure == EXACT_TIME)
        return results->compares_exactness ? item->seconds / item->other_engine_seconds : 0;
    smf_call_shape shape = bench_call_shape(&item->sizes);
    if (item->section != target->section || shape.rows < target->min_rows ||
        (target->max_rows && shape.rows > target->max_rows) || shape.max_kv_len < target->min_kv_len)
        return 0;
    if (target->measure == OVER_DENSE)
        return item->dense_seconds / item->seconds;
    if (target->measure == LAYER_TIME)
        return (bench_is_latent(item->desc) ? latent_layer_time_ratio : layer_time_ratio)(results, item);
    if (target->measure == BANDWIDTH) /* which bounds no prompt */
        return shape.max_query_len > 1 ? 0 : bandwidth_share(results, item);
    return target->measure == SPEED ? speed_ratio(item) : 1 / speed_ratio(item);
}

void bench_report_figure(smf_json object, const char *key, double value) {
    char digits[32];
    smf_format(digits, sizeof digits, "%.4g", value);
    smf_json_number(object, key, is_figure(value) ? strtod(digits, NULL) : NAN);
}

void bench_report_call(const char *op, const bench_sizes *sizes, smf_json object) {
    char label[96];
    bench_sizes_format(sizes, label, sizeof label);
    smf_call_shape shape = bench_call_shape(sizes);
    smf_json_string(object, "op", op);
    smf_json_string(object, "sizes", label);
    smf_json_integer(object, "rows", shape.rows);
    smf_json_integer(object, "page_size", sizes->page_size);
    smf_json_integer(object, "max_kv_len", shape.max_kv_len);
    smf_json batch = smf_json_array(object, "batch");
    for (int i = 0; i < BENCH_MAX_GROUPS && sizes->groups[i].sequences; i++) {
        smf_json group = smf_json_object(batch, NULL);
        smf_json_integer(group, "sequences", sizes->groups[i].sequences);
        smf_json_integer(group, "query_len", sizes->groups[i].query_len);
        smf_json_integer(group, "kv_len", sizes->groups[i].kv_len);
    }
}

static void report_target(const bench_results *results, const speed_target *target, smf_json line) {
    const bench_case *worst_case = NULL;
    bool lower_is_better =
        target->measure == TIME || target->measure == EXACT_TIME || target->measure == LAYER_TIME;
    double logarithms = 0, worst = 0, sign = lower_is_better ? -1 : 1;
    int64_t count = 0;
    for (size_t i = 0; i < results->cases.count; i++) {
        const bench_case *item = &results->cases.items[i];
        double figure = figure_of(results, target, item);
        if (!is_figure(figure))
            continue;
        if (!worst_case || sign * figure < sign * worst) {
            worst_case = item;
            worst = figure;
        }
        logarithms += log(figure);
        count++;
    }
    smf_json_string(line, "name", target->name);
    smf_json_string(line, "work", target->work);
    smf_json_bool(line, "lower_is_better", lower_is_better);
    bench_report_figure(line, "mean_limit", target->mean_limit);
    bench_report_figure(line, "worst_limit", target->worst_limit);
    smf_json_integer(line, "cases", count);
    smf_json_string(line, "needs", target->needs);
    double mean = exp(logarithms / (double)count);
    bench_report_figure(line, "geometric_mean", mean);
    bench_report_figure(line, "worst", worst);
    if (worst_case)
        bench_report_call(worst_case->desc->name, &worst_case->sizes, smf_json_object(line, "worst_case"));
    else
        bench_report_null(line, "worst_case");
    smf_json_bool(line, "met",
                  worst_case && sign * worst >= sign * target->worst_limit && mean >= target->mean_limit);
}

static void report_case(const bench_results *results, const bench_case *item, smf_json object) {
    smf_json_string(object, "section", bench_section_names[item->section]);
    bench_report_call(item->desc->name, &item->sizes, object);
    smf_json_string(object, "variant", item->variant);
    smf_json_bool(object, "passed", !item->wrong);
    smf_json_string(object, "reason", item->wrong);
    bench_report_figure(object, "microseconds", item->seconds * 1e6);
    bench_report_figure(object, "tflops", item->flops / item->seconds / 1e12);
    bench_report_figure(object, "gigabytes_per_second", item->bytes / item->seconds / 1e9);
    bench_report_figure(object, "bandwidth_share", bandwidth_share(results, item));
    bench_report_figure(object, "roofline_share", roofline_share(results, item));
    smf_json_string(object, "baseline", item->baseline);
    bench_report_figure(object, "baseline_microseconds", item->baseline_seconds * 1e6);
    bench_report_figure(object, "speedup_over_baseline", speed_ratio(item));
    bench_report_figure(object, "speedup_over_dense", item->dense_seconds / item->seconds);
    bench_report_figure(object, "against_microseconds", item->other_engine_seconds * 1e6);
    bench_report_figure(object, "speedup_over_against", item->other_engine_seconds / item->seconds);
}

void bench_report_rig(const bench_rig *rig, smf_json report) {
    smf_binding binding = smf_context_binding(rig->context);
    smf_json_string(report, "on", rig->is_simulated ? "sim" : rig->is_gpu ? "gpu" : "cpu");
    smf_json_bool(report, "simulated", rig->is_simulated);
    smf_json_bool(report, "timed", !rig->check_only);
    smf_json_string(report, "device_name", rig->device.name);
    smf_json_string(report, "driver_version", rig->device.driver_version);
    smf_json_integer(report, "threads", rig->is_gpu ? 0 : rig->threads);
    smf_json_string(report, "target", smf_target_name(binding.target).text);
    smf_json_string(report, "via", smf_code_form_name(binding.via));
    smf_json_bool(report, "prefix_continuation_bit_exact", binding.prefix_continuation_bit_exact);
}

void bench_report_results(const bench_rig *rig, const bench_results *results, smf_json report) {
    smf_json_strings(report, "peers", &results->peers);
    bench_report_figure(report, "copy_gigabytes_per_second", results->copy_rate / 1e9);
    smf_json peaks = smf_json_object(report, "peak_tflops"), cases = smf_json_array(report, "cases");
    for (int dtype = SMF_DTYPE_F32; dtype < SMF_FORMAT_END; dtype++)
        if (smf_is_dtype(dtype))
            bench_report_figure(peaks, smf_dtype_name((smf_dtype)dtype), results->peak_rates[dtype] / 1e12);
    for (size_t i = 0; i < results->cases.count; i++)
        if (results->cases.items[i].has_run)
            report_case(results, &results->cases.items[i], smf_json_object(cases, NULL));
    smf_json summary = smf_json_array(report, "summary");
    for (size_t i = 0; !rig->check_only && i < SMF_COUNT_OF(targets); i++)
        if (targets[i].backend == rig->device.backend)
            report_target(results, &targets[i], smf_json_object(summary, NULL));
    smf_json_strings(report, "notes", &results->notes);
}

#include "plan/sample.h"

#include "ops/kind.h"

#include <smforge/builder.h>

#include <fnmatch.h>
#include <inttypes.h>

enum {
    KIB = 1024,
    MMA_STEP = 16,
    MMA_HEAD_DIM = 256,
    ATTENTION_HEAD_DIM = 512,
};

static const char *const dtypes[] = {"f16", "bf16", "fp8", "f32", "f16", "bf16"};
static const char *const wide_dtypes[] = {"f16", "bf16", "f32"};

/* Each of these returns one entry of a YAML mapping, with a comma after it. */
static const char *number(const char *key, int64_t value) {
    return test_text("%s: %" PRId64 ", ", key, value);
}

static const char *word(const char *key, const char *value) {
    return test_text("%s: %s, ", key, value);
}

static const char *flag(const char *key, bool value) {
    return word(key, value ? "true" : "false");
}

/* Appends one part. Using one statement for each part fixes the order of the random draws. */
#define ADD(text, part) ((text) = test_text("%s%s", text, part))

/* ---- Operations ---- */

static const char *const weight_formats[] = {"int4, group_size: 128, zero_points: true",
                                             "int4, group_size: 48, act_order: true",
                                             "int8, activation_scales: token",
                                             "int8, group_size: 32",
                                             "fp8, activation_scales: static",
                                             "fp8_block, activation_scales: block",
                                             "nvfp4",
                                             "nvfp4, activation_scales: nvfp4",
                                             "mxfp4, activation_scales: mxfp4",
                                             "mxfp8, activation_scales: mxfp8",
                                             "mxfp4",
                                             "mxfp8"};

static const char *draw_gemm(dice *random, const sample_bounds *bounds) {
    const char *text = number("n", roll_size(random, one_in(random, 3) ? KIB : bounds->width));
    if (one_in(random, 4)) {
        ADD(text, number("k", roll_size(random, bounds->width)));
        ADD(text, word("weight_format", ROLL_ITEM(random, weight_formats)));
        return ADD(text, word("dtype", ROLL_ITEM(random, wide_dtypes)));
    }
    ADD(text, number("k", roll_multiple(random, MMA_STEP, bounds->width)));
    if (one_in(random, 4))
        ADD(text, word("output_dtype", ROLL_ITEM(random, wide_dtypes)));
    return text;
}

static const char *draw_grouped_gemm(dice *random, const sample_bounds *bounds) {
    static const char *const groupings[] = {"by_token", "by_choice", "by_head"};
    const char *text = draw_gemm(random, bounds), *grouping = ROLL_ITEM(random, groupings);
    ADD(text, number("experts", roll_size(random, bounds->heads)));
    if (strcmp(grouping, "by_head") != 0)
        ADD(text, number("top_k", roll_size(random, smf_min(bounds->heads, MMA_STEP))));
    return ADD(text, word("grouping", grouping));
}

static int64_t draw_head_dim(dice *random, const sample_bounds *bounds) {
    return one_in(random, 5)
               ? roll_size(random, smf_min(bounds->head_dim, ATTENTION_HEAD_DIM))
               : MMA_STEP * roll(random, 1, smf_min(bounds->head_dim, ATTENTION_HEAD_DIM) / MMA_STEP);
}

static const char *draw_attention(dice *random, const sample_bounds *bounds) {
    static const char *const reals[] = {"0.01", "0.5", "1", "30", "50"};
    int64_t group = roll_size(random, one_in(random, 2) ? MMA_STEP : bounds->heads);
    int64_t kv_heads = roll_size(random, bounds->heads / group);
    const char *text = number("heads", group * kv_heads);
    ADD(text, number("kv_heads", kv_heads));
    ADD(text, number("head_dim", draw_head_dim(random, bounds)));
    bool is_causal = !one_in(random, 5);
    if (one_in(random, 2))
        ADD(text, number("window", roll_size(random, one_in(random, 6) ? INT32_MAX : bounds->context)));
    if (one_in(random, 5))
        ADD(text, number("chunk", roll_size(random, one_in(random, 6) ? INT32_MAX : bounds->context)));
    else if (is_causal)
        ADD(text, flag("spans", one_in(random, 4)));
    ADD(text, flag("sinks", one_in(random, 4)));
    if (one_in(random, 3))
        ADD(text, word("softcap", ROLL_ITEM(random, reals)));
    if (one_in(random, 6))
        ADD(text, word("scale", reals[roll(random, 0, 2)]));
    return ADD(text, flag("causal", is_causal));
}

/* Draws each field on its own, so it suits only kinds whose fields are independent of each other. */
static const char *draw_fields(const smf_kind *kind, dice *random, const sample_bounds *bounds) {
    const char *text = "";
    for (const smf_field *field = kind->fields; field->member.name; field++) {
        const char *key = smf_field_key(field);
        int64_t choices = 0;
        while (field->choices && field->choices[choices])
            choices++;
        if (field->type == SMF_FIELD_CHOICE)
            ADD(text, word(key, field->choices[roll(random, 0, choices - 1)]));
        else if (field->type == SMF_FIELD_FLAG)
            ADD(text, flag(key, one_in(random, 2)));
        else if (field->type != SMF_FIELD_INTEGER || (!field->is_required && one_in(random, 2)))
            continue;
        else if (strstr(key, "heads"))
            ADD(text, number(key, roll_size(random, bounds->heads)));
        else
            ADD(text,
                number(key, roll_multiple(random, 8,
                                          field->max == SMF_LIMIT_WIDTH ? bounds->width : bounds->head_dim)));
    }
    return text;
}

static const char *draw_latent_attention(dice *random, const sample_bounds *bounds) {
    int64_t head_dim = draw_head_dim(random, bounds);
    const char *text = number("heads", roll_size(random, bounds->heads));
    ADD(text, number("head_dim", head_dim));
    ADD(text, number("latent_dim", smf_min(roll_multiple(random, MMA_STEP, bounds->head_dim), head_dim)));
    if (one_in(random, 2))
        ADD(text, number("top_k", roll_size(random, smf_min(bounds->context, 64 * KIB))));
    return ADD(text, word("scale", "0.11"));
}

static const char *draw_indexer(dice *random, const sample_bounds *bounds) {
    const char *text = number("heads", roll_size(random, bounds->heads));
    ADD(text, number("head_dim", draw_head_dim(random, bounds)));
    return ADD(text, number("top_k", roll_size(random, smf_min(bounds->context, 64 * KIB))));
}

static const char *draw_rotary(dice *random, const sample_bounds *bounds) {
    int64_t pairs = roll_multiple(random, 8, bounds->head_dim / 2);
    const char *text = number("rotary_dim", 2 * pairs);
    ADD(text, number("head_dim", one_in(random, 2) ? 2 * pairs : roll(random, 2 * pairs, bounds->head_dim)));
    ADD(text, number("heads", roll_size(random, bounds->heads)));
    ADD(text, number("kv_heads", roll_size(random, bounds->heads)));
    return ADD(text, flag("interleaved", one_in(random, 2)));
}

static const char *draw_activation(dice *random, const sample_bounds *bounds) {
    smf_activation_function function = (smf_activation_function)roll(random, 0, SMF_ACTIVATION_SWIGLU_OAI);
    bool is_gated = one_in(random, 2) || function == SMF_ACTIVATION_SWIGLU_OAI;
    const char *text = number("width", roll_multiple(random, 8, bounds->width));
    ADD(text, word("function", smf_activation_function_name(function)));
    if (one_in(random, 3))
        ADD(text, number("limit", roll(random, 1, 10)));
    ADD(text, flag("interleaved", is_gated && one_in(random, 2)));
    return ADD(text, flag("gated", is_gated));
}

static const char *draw_routing(dice *random, const sample_bounds *bounds) {
    (void)bounds;
    smf_scoring scoring = (smf_scoring)roll(random, 0, SMF_SCORING_SPARSE_MIXER);
    int64_t groups = scoring == SMF_SCORING_SPARSE_MIXER || one_in(random, 2) ? 1 : roll_size(random, 32);
    int64_t group_size = roll_size(random, KIB / groups), top_groups = roll_size(random, groups);
    const char *text = number("experts", groups * group_size);
    ADD(text, number("top_k", roll_size(random, smf_min(top_groups * group_size, 32))));
    ADD(text, word("scoring", smf_scoring_name(scoring)));
    ADD(text, number("groups", groups));
    ADD(text, number("top_groups", top_groups));
    ADD(text, flag("groups_by_max", one_in(random, 3) || group_size == 1));
    ADD(text, word(scoring == SMF_SCORING_SPARSE_MIXER ? "epsilon" : "scale", "0.3"));
    return ADD(text, flag("normalize", one_in(random, 2)));
}

static const char *draw_combine(dice *random, const sample_bounds *bounds) {
    const char *text = number("width", roll_multiple(random, 8, bounds->width));
    return ADD(text, number("top_k", roll_size(random, 32)));
}

static const char *draw_convolution(dice *random, const sample_bounds *bounds) {
    const char *text = number("width", roll_multiple(random, 8, bounds->width));
    return ADD(text, number("taps", roll(random, 2, 8)));
}

static const char *draw_recurrence(dice *random, const sample_bounds *bounds) {
    int64_t group = roll_size(random, bounds->heads), kv_heads = roll_size(random, bounds->heads / group);
    const char *text = number("heads", group * kv_heads);
    ADD(text, number("kv_heads", kv_heads));
    ADD(text, number("head_dim", 8 * roll_size(random, smf_min(bounds->head_dim, MMA_HEAD_DIM) / 8)));
    ADD(text, number("value_dim", 8 * roll_size(random, bounds->head_dim / 8)));
    if (one_in(random, 2))
        return ADD(text, word("rule", "gated_delta"));
    return ADD(text, word("rule", one_in(random, 2) ? "mamba2" : "mamba2, step_min: 0.01, step_max: 2"));
}

static const char *draw_ops(dice *random, const sample_bounds *bounds) {
    static const char *(*const shapes[SMF_OP_KIND_END])(dice *, const sample_bounds *) = {
        [SMF_OP_GEMM] = draw_gemm,
        [SMF_OP_GROUPED_GEMM] = draw_grouped_gemm,
        [SMF_OP_ATTENTION] = draw_attention,
        [SMF_OP_ROTARY] = draw_rotary,
        [SMF_OP_ACTIVATION] = draw_activation,
        [SMF_OP_ROUTING] = draw_routing,
        [SMF_OP_COMBINE] = draw_combine,
        [SMF_OP_CONVOLUTION] = draw_convolution,
        [SMF_OP_RECURRENCE] = draw_recurrence,
        [SMF_OP_INDEXER] = draw_indexer,
        [SMF_OP_LATENT_ATTENTION] = draw_latent_attention,
    };
    const char *text = "ops:\n";
    for (int64_t left = roll(random, 1, bounds->ops); left > 0; left--) {
        /* GEMM and attention are drawn more often, since they have most of the variants. */
        int64_t kind = roll(random, SMF_OP_GEMM, one_in(random, 2) ? SMF_OP_ATTENTION : SMF_OP_KIND_END - 1);
        const char *shape = shapes[kind] ? shapes[kind](random, bounds)
                                         : draw_fields(smf_kind_of((smf_op_kind)kind), random, bounds);
        if (!strstr(shape, "weight_format") && one_in(random, 4))
            ADD(shape, word("dtype", kind == SMF_OP_GEMM || kind == SMF_OP_GROUPED_GEMM
                                         ? ROLL_ITEM(random, dtypes)
                                         : ROLL_ITEM(random, wide_dtypes)));
        ADD(text, test_text("  - {name: op%" PRId64 ", %s: {%.*s}}\n", left,
                            smf_op_kind_name((smf_op_kind)kind), (int)strlen(shape) - 2, shape));
    }
    return text;
}

static const char *draw_model(dice *random, const sample_bounds *bounds) {
    int64_t ranks = INT64_C(1) << roll(random, 0, 4), kv_heads = INT64_C(1) << roll(random, 0, 4);
    const char *text = "{\"model_type\": \"llama\", ";
    ADD(text, number("\"num_attention_heads\"", smf_max(ranks, kv_heads) * roll_size(random, MMA_STEP)));
    ADD(text, number("\"num_key_value_heads\"", kv_heads));
    ADD(text, number("\"head_dim\"", smf_round_up(draw_head_dim(random, bounds), 2)));
    ADD(text, number("\"hidden_size\"", roll_multiple(random, MMA_STEP, bounds->width)));
    ADD(text, number("\"intermediate_size\"", ranks * roll_multiple(random, 8, bounds->width / 2 / ranks)));
    ADD(text, number("\"vocab_size\"", roll_size(random, bounds->width)));
    scratch_file("model.json", ADD(text, "\"num_hidden_layers\": 2}\n"));
    return test_text("model: model.json\ntensor_parallel: %" PRId64 "\n", ranks);
}

static const char *draw_limits(dice *random, const sample_bounds *bounds) {
    int64_t tokens = roll_size(random, bounds->tokens), context = roll_size(random, bounds->context);
    const char *typical = "";
    for (int64_t left = roll(random, -3, 6); left > 0; left--)
        ADD(typical, test_text("%s%" PRId64, *typical ? ", " : ", opt: [", roll_size(random, tokens)));
    return test_text("tokens: {max: %" PRId64 "%s%s}\ncontext: %" PRId64 "\n", tokens, typical,
                     *typical ? "]" : "", context);
}

/* ---- Devices ---- */

static const char *draw_card(dice *random) {
    size_t count = 0;
    while (smf_catalogue_name(count))
        count++;
    smf_error error;
    smf_device_properties device = smf_device_properties_default();
    const char *name = smf_catalogue_name((size_t)roll(random, 0, (int64_t)count - 1));
    ASSERT_OK(smf_device_describe(name, &device, &error));
    return smf_architecture_find(smf_device_cc(&device)) ? name : draw_card(random);
}

static const char *draw_sm(dice *random, const smf_architecture *architecture, sample *drawn) {
    int64_t shared = KIB * roll(random, 48, 256),
            registers = one_in(random, 6) ? KIB << roll(random, 5, 7) : 0;
    drawn->is_cramped = shared < architecture->shared_optin_per_block ||
                        (registers && registers < architecture->registers_per_sm);
    const char *text = number("\"shared_memory_optin_bytes\"", shared);
    ADD(text, number("\"shared_memory_per_sm_bytes\"", shared + architecture->shared_reserved_per_block));
    ADD(text, number("\"max_threads_per_sm\"", 512 * roll(random, 2, 4)));
    return ADD(text, number("\"registers_per_sm\"", registers));
}

/* Draws a saved probe. Some are newer than every known architecture, and some report 0 for unknowns. */
static const char *draw_probe(dice *random, sample *drawn) {
    size_t count = 0;
    while (smf_compute_capability_at(count) != SMF_CC_NONE)
        count++;
    size_t index = (size_t)roll(random, 0, (int64_t)count);
    int cc = index < count ? (int)smf_compute_capability_at(index) : 130;
    const char *text = number("\"compute_capability_major\"", cc / 10);
    ADD(text, number("\"compute_capability_minor\"", cc % 10));
    ADD(text, number("\"sm_count\"", roll_size(random, one_in(random, 8) ? 16 * KIB : 256)));
    ADD(text, number("\"clock_khz\"", 500000 * roll(random, 0, 6)));
    ADD(text, number("\"l2_cache_bytes\"", (roll_size(random, 256) - 1) * KIB * KIB));
    ADD(text, number("\"memory_bandwidth_bytes_per_second\"", (roll_size(random, 8000) - 1) * 1000000000));
    if (one_in(random, 2))
        ADD(text, draw_sm(random, smf_architecture_serving((smf_compute_capability)cc), drawn));
    const char *tensor_cores = one_in(random, 6) ? "false" : "true";
    scratch_file(
        "probe.json",
        test_text("{\"devices\": [{\"backend\": \"cuda\", \"capabilities\": {\"tensor_cores\": %s},\n"
                  "  \"properties\": {%s\"has_tensor_cores\": %s, \"name\": \"Odd card\"}}]}\n",
                  tensor_cores, text, tensor_cores));
    return scratch_path("probe.json");
}

/* ---- Timings ---- */

/* Draws random timings, so that any variant may be the fastest and some have no time at all. */
static void time_op(dice *random, const smf_target_spec *target, const smf_op_plan *op, smf_arena *arena,
                    smf_timings *timings) {
    smf_error error;
    char shape[SMF_TIMINGS_SHAPE_SIZE];
    smf_timings_shape(&op->desc, shape);
    for (size_t i = 0; i < timings->count; i++)
        if (strcmp(timings->items[i].shape, shape) == 0)
            return;
    smf_timing timing = {.cc = target->cc, .device = "dice", .shape = smf_arena_strdup(arena, shape)};
    smf_workload workloads[SMF_MAX_WORKLOADS];
    size_t count = smf_plan_workloads(target, &op->desc, workloads);
    for (size_t i = 0; i < count * op->route_count; i++) {
        timing.workload = workloads[i / op->route_count];
        timing.variant = op->routes[i % op->route_count].variant;
        timing.seconds = 1e-6 * (double)roll_size(random, 10000);
        if (one_in(random, 2))
            ASSERT_OK(smf_timings_add(timings, arena, &timing, &error));
    }
}

static smf_status settle(const sample *drawn, smf_arena *arena, smf_build_spec *spec, smf_error *error) {
    smf_config *config = NULL;
    SMF_TRY(smf_config_load(scratch_file("profile.yaml", sample_profile(drawn)), &config, error));
    smf_status status = smf_config_settle(config, NULL, arena, spec, error);
    smf_config_destroy(config);
    return status;
}

/* Returns false if the sample cannot be planned. */
static bool draw_timings(dice *random, const sample *drawn) {
    smf_error error;
    smf_arena arena = {0};
    smf_build_spec spec;
    smf_plan *plan = NULL;
    smf_timings timings = {0};
    bool is_planned = settle(drawn, &arena, &spec, &error) == SMF_OK &&
                      smf_plan_from_spec(&spec, SMF_PLAN_EVERY_VARIANT, &plan, &error) == SMF_OK;
    for (size_t i = 0; is_planned && i < plan->targets->op_count; i++)
        time_op(random, spec.targets, &plan->targets->ops[i], &arena, &timings);
    ASSERT_OK(smf_timings_save(scratch_path("timings.json"), &timings, &error));
    smf_plan_destroy(plan);
    smf_arena_release(&arena);
    return is_planned;
}

/* ---- Profiles ---- */

sample sample_draw(uint64_t seed, const sample_bounds *bounds) {
    static const char *const globs[] = {"*wgmma*",  "*_tma_*", "*_mma_*",    "*_plain_*",  "*_splitk",
                                        "*_replay", "*_pair*", "*_16x16x*",  "*_128x*",    "*_64x*",
                                        "*_r128_*", "*_w4*",   "*_scalar_*", "*_vector_*", "nothing"};
    smf_error error;
    dice random = {.seed = seed};
    sample drawn = {.seed = seed, .device = smf_device_properties_default()};
    do {
        drawn.is_cramped = false;
        drawn.target = one_in(&random, 2) ? draw_card(&random) : draw_probe(&random, &drawn);
        ASSERT_OK(smf_device_describe(drawn.target, &drawn.device, &error));
    } while (bounds->nvrtc &&
             smf_architecture_serving(smf_device_cc(&drawn.device))->min_nvrtc > bounds->nvrtc);
    drawn.bit_exact = !one_in(&random, 3);
    drawn.work = test_text("dtype: %s\n", ROLL_ITEM(&random, dtypes));
    ADD(drawn.work, (bounds->models && one_in(&random, 10) ? draw_model : draw_ops)(&random, bounds));
    drawn.limits = draw_limits(&random, bounds);
    drawn.has_timings = one_in(&random, 4) && draw_timings(&random, &drawn);
    for (int64_t left = roll(&random, -6, SAMPLE_MAX_EXCLUDES); left > 0; left--)
        drawn.exclude[left - 1] = ROLL_ITEM(&random, globs);
    return drawn;
}

const char *sample_profile(const sample *drawn) {
    const char *file = strrchr(drawn->target, '/'), *exclude = "";
    for (const char *const *glob = drawn->exclude; *glob; glob++)
        ADD(exclude, test_text("%s'%s'", *exclude ? ", " : "", *glob));
    return test_text("targets: [%s]\nprefix_continuation_bit_exact: %s\nexclude: [%s]\n%s%s%s",
                     file ? file + 1 : drawn->target, drawn->bit_exact ? "true" : "false", exclude,
                     drawn->has_timings ? "timings: timings.json\n" : "", drawn->limits, drawn->work);
}

smf_status sample_plan(const sample *drawn, smf_plan_mode mode, smf_plan **plan, smf_error *error) {
    smf_arena arena = {0};
    smf_build_spec spec;
    smf_status status = settle(drawn, &arena, &spec, error);
    if (status == SMF_OK)
        status = smf_plan_from_spec(&spec, mode, plan, error);
    smf_arena_release(&arena);
    return status;
}

bool sample_excludes(const sample *drawn, const char *variant) {
    for (const char *const *glob = drawn->exclude; *glob; glob++)
        if (fnmatch(*glob, variant, 0) == 0)
            return true;
    return false;
}

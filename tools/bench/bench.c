#include "bench/bench.h"

#include "bench/peers/peer.h"
#include "internal/builder.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WORKS = 2 + BENCH_MAX_GROUPS,
    GPU_PEAK_SIZE = 8192,
    CPU_PEAK_SIZE = 2048,
};

/* A peer is opened when the first case needs it. */
typedef struct peer_slot {
    const bench_peer *peer;
    void *state;
    bool is_open;
} peer_slot;

typedef struct run {
    bench_rig *rig;
    const bench_options *options;
    bench_results *results;
    peer_slot gemm_peer, pytorch_peer;
    bool has_tried_peak[SMF_FORMAT_END];
} run;

/* The contenders of one case: the engine first, then those of its baseline, then the dense operation, and
 * then the other engine. */
typedef struct heat {
    bench_work works[MAX_WORKS];
    size_t work_count;
    bench_launcher launcher, dense_launcher, other_launcher;
    bench_contender contenders[MAX_WORKS + 1];
    size_t count, baseline_end, dense_end;
} heat;

static void note(run *current, const char *subject, const char *reason) {
    bench_results *results = current->results;
    smf_strings_add_new(&results->notes, &results->arena,
                        smf_arena_printf(&results->arena, "%s: %s", subject, reason));
}

static smf_status open_peer(run *current, peer_slot *slot, smf_error *error) {
    char version[BENCH_VERSION_SIZE] = "";
    slot->state = calloc(1, slot->peer->state_size);
    if (!slot->state)
        return SMF_FAIL_MEMORY(error);
    slot->is_open =
        slot->peer->open(slot->state, current->rig, current->options->python, version, error) == SMF_OK;
    if (slot->is_open)
        smf_strings_add(&current->results->peers, &current->results->arena, "%s", version);
    else
        note(current, slot->peer->title, error->message);
    return SMF_OK;
}

static void close_peer(peer_slot *slot) {
    if (slot->state && slot->peer->close)
        slot->peer->close(slot->state);
    free(slot->state);
}

/* Adds the peer to the heat, on its latest work. One that is missing, or declines the work, only leaves a
 * note. */
static smf_status enter_peer(run *current, peer_slot *slot, heat *race, smf_error *error) {
    if (!slot->peer)
        return SMF_OK;
    if (!slot->state)
        SMF_TRY(open_peer(current, slot, error));
    if (!slot->is_open)
        return SMF_OK;
    smf_status status = slot->peer->enter(slot->state, current->rig, &race->works[race->work_count - 1],
                                          &race->contenders[race->count], error);
    race->count += status == SMF_OK;
    if (status != SMF_ERROR_UNSUPPORTED)
        return status;
    note(current, slot->peer->title, error->message);
    return SMF_OK;
}

static smf_status add_work(run *current, heat *race, const smf_op_desc *desc, const bench_sizes *sizes,
                           smf_error *error) {
    return bench_work_create(current->rig, desc, sizes, &race->works[race->work_count++], error);
}

static void release_heat(run *current, heat *race) {
    for (size_t i = 0; i < race->work_count; i++)
        bench_work_release(current->rig, &race->works[i]);
}

static smf_status race_peak(run *current, heat *race, const smf_op_desc *desc, double *rate,
                            smf_error *error) {
    SMF_TRY(add_work(current, race, desc, &(bench_sizes){.rows = desc->n}, error));
    SMF_TRY(enter_peer(current, &current->gemm_peer, race, error));
    SMF_TRY(bench_race(current->rig, race->contenders, race->count, BENCH_COMPARE, error));
    if (race->contenders[0].seconds > 0)
        *rate = race->works[0].flops / race->contenders[0].seconds;
    return SMF_OK;
}

/* The compute roof for an operation's types. The CPU computes every type in f32. */
static smf_status measure_peak(run *current, const smf_op_desc *like, smf_error *error) {
    bool is_gpu = current->rig->is_gpu;
    if (current->has_tried_peak[like->input_dtype] || !current->gemm_peer.peer || current->rig->check_only)
        return SMF_OK;
    current->has_tried_peak[like->input_dtype] = true;
    int64_t size = is_gpu ? GPU_PEAK_SIZE : CPU_PEAK_SIZE;
    smf_dtype input = is_gpu ? like->input_dtype : SMF_DTYPE_F32;
    smf_op_desc square = {.kind = SMF_OP_GEMM,
                          .input_dtype = input,
                          .weight_dtype = input,
                          .output_dtype = input == SMF_DTYPE_FP8_E4M3 ? SMF_DTYPE_BF16 : input,
                          .n = size,
                          .k = size};
    heat race = {0};
    smf_status status =
        race_peak(current, &race, &square, &current->results->peak_rates[like->input_dtype], error);
    release_heat(current, &race);
    if (status != SMF_ERROR_MEMORY)
        return status;
    note(current, "the compute roof", error->message);
    return SMF_OK;
}

static smf_status enter_op(run *current, heat *race, const bench_launcher *launcher, const bench_work *work,
                           const char *name, smf_error *error) {
    race->contenders[race->count++] =
        (bench_contender){.name = name, .work = work, .state = launcher, .launch = bench_launch_op};
    return bench_launcher_reserve(current->rig, launcher, work, error);
}

/* Creates work of these sizes, and enters the engine in the race on that work. */
static smf_status enter_sizes(run *current, heat *race, const bench_case *item, const bench_sizes *sizes,
                              const char *name, smf_error *error) {
    SMF_TRY(add_work(current, race, item->desc, sizes, error));
    return enter_op(current, race, &race->launcher, &race->works[race->work_count - 1], name, error);
}

/* cuBLASLt has scales by token and channel on sm_90 alone. Elsewhere it gets none, and a type with the range
 * for such sums. */
static smf_status enter_fp8_peer(run *current, heat *race, const bench_case *item, smf_error *error) {
    const smf_op_desc *op = item->desc;
    if (!current->gemm_peer.peer)
        return SMF_OK;
    bool has_scales = smf_device_cc(&current->rig->device) == SMF_CC_SM90;
    smf_op_desc fp8 = {.kind = SMF_OP_GEMM,
                       .input_dtype = SMF_DTYPE_FP8_E4M3,
                       .weight_dtype = SMF_DTYPE_FP8_E4M3,
                       .output_dtype = has_scales ? op->output_dtype : SMF_DTYPE_BF16,
                       .scales = has_scales ? SMF_SCALES_TOKEN_CHANNEL : SMF_SCALES_NONE,
                       .n = op->n,
                       .k = op->k};
    if (op->weight_format || !has_scales)
        SMF_TRY(add_work(current, race, &fp8, &item->sizes, error));
    return enter_peer(current, &current->gemm_peer, race, error);
}

/* cuBLASLt gets x quantised already, so its time leaves out the quantising that ours includes. */
static smf_status enter_quantised_peer(run *current, heat *race, const bench_case *item, smf_error *error) {
    const smf_op_desc *op = item->desc;
    if (op->weight_format == SMF_WEIGHTS_INT4 && item->sizes.rows <= BENCH_DECODE_ROWS)
        return enter_peer(current, &current->pytorch_peer, race, error);
    if (op->packing == SMF_PACKING_TILES)
        return enter_peer(current, &current->gemm_peer, race, error);
    if (op->packing != SMF_PACKING_ROWS || op->weight_format == SMF_WEIGHTS_INT8)
        return SMF_OK;
    return enter_fp8_peer(current, race, item, error);
}

/* Whether the operations differ only in that the second one's weights or cache are in its input type. */
static bool is_dense_twin(const smf_op_plan *quantised, const smf_op_plan *other) {
    const smf_op_desc *a = &quantised->desc, *b = &other->desc;
#define SAME(member) (a->member == b->member)
    return !bench_is_quantised(b) && SAME(kind) && SAME(input_dtype) && SAME(n) && SAME(k) && SAME(heads) &&
           SAME(kv_heads) && SAME(head_dim) && SAME(window) && SAME(softcap) && SAME(non_causal) &&
           SAME(chunk) && SAME(sinks) && SAME(spans) && SAME(value_dim) && SAME(latent_dim) && SAME(top_k);
#undef SAME
}

/* A GEMM like one of the experts, on a row for each pair. Where it takes fewer, record scales its time. */
static smf_status enter_one_expert(run *current, heat *race, const bench_case *item, smf_error *error) {
    const smf_context *context = current->rig->context;
    const smf_op_desc *a = item->desc;
    for (size_t i = 0; i < smf_op_count(context); i++) {
        const smf_op_plan *other = smf_op_plan_of(smf_op_at(context, i));
        const smf_op_desc *b = &other->desc;
#define SAME(member) (a->member == b->member)
        if (b->kind != SMF_OP_GEMM || !(SAME(input_dtype) && SAME(n) && SAME(k) && SAME(weight_format) &&
                                        SAME(group_size) && SAME(packing)))
            continue;
#undef SAME
        race->dense_launcher = (bench_launcher){.op = smf_op_at(context, i), .route = SMF_DISPATCH};
        bench_sizes sizes = {.rows = smf_min(item->sizes.rows * a->top_k, other->max_tokens)};
        SMF_TRY(add_work(current, race, b, &sizes, error));
        return enter_op(current, race, &race->dense_launcher, &race->works[race->work_count - 1], b->name,
                        error);
    }
    return SMF_OK;
}

static smf_status enter_dense_twin(run *current, heat *race, const bench_case *item, smf_error *error) {
    if (item->section == BENCH_EXPERTS)
        return enter_one_expert(current, race, item, error);
    const smf_context *context = current->rig->context;
    for (size_t i = 0; bench_is_quantised(item->desc) && i < smf_op_count(context); i++) {
        const smf_op_plan *other = smf_op_plan_of(smf_op_at(context, i));
        if (!is_dense_twin(smf_op_plan_of(item->op), other))
            continue;
        race->dense_launcher = (bench_launcher){.op = smf_op_at(context, i), .route = SMF_DISPATCH};
        SMF_TRY(add_work(current, race, &other->desc, &item->sizes, error));
        return enter_op(current, race, &race->dense_launcher, &race->works[race->work_count - 1],
                        other->desc.name, error);
    }
    return SMF_OK;
}

static smf_status enter_baseline(run *current, heat *race, const bench_case *item, smf_error *error) {
    bench_sizes sizes = item->sizes;
    switch (item->section) {
    case BENCH_GEMM:
        if (current->rig->is_gpu && item->desc->input_dtype == SMF_DTYPE_FP8_E4M3)
            return enter_fp8_peer(current, race, item, error);
        return item->desc->weight_format ? enter_quantised_peer(current, race, item, error)
                                         : enter_peer(current, &current->gemm_peer, race, error);
    case BENCH_ROWS: return SMF_OK;
    case BENCH_RECURRENT:
        return item->desc->kind == SMF_OP_RECURRENCE && sizes.groups[0].query_len > 1
                   ? enter_peer(current, &current->pytorch_peer, race, error)
                   : SMF_OK;
    case BENCH_BOUND:
        sizes.kv_bound = 0;
        return enter_sizes(current, race, item, &sizes, "tight bound", error);
    case BENCH_MIXED:
        for (int i = 0; i < BENCH_MAX_GROUPS; i++) {
            sizes = (bench_sizes){.groups = {item->sizes.groups[i]}, .page_size = sizes.page_size};
            SMF_TRY(enter_sizes(current, race, item, &sizes, "parts apart", error));
        }
        return SMF_OK;
    default: /* PyTorch has no attention on an fp8 cache, and no grouped GEMM on packed weights. */
        return bench_is_quantised(item->desc) ? SMF_OK
                                              : enter_peer(current, &current->pytorch_peer, race, error);
    }
}

static smf_status enter_other_engine(run *current, heat *race, const bench_case *item, smf_error *error) {
    const smf_op *op = NULL;
    char shape[SMF_TIMINGS_SHAPE_SIZE], other_shape[SMF_TIMINGS_SHAPE_SIZE] = "";
    smf_timings_shape(item->desc, shape);
    if (smf_op_find(current->options->other, item->desc->name, &op, NULL) == SMF_OK)
        smf_timings_shape(&smf_op_plan_of(op)->desc, other_shape);
    const smf_call_shape *call = &race->works[0].call.shape;
    if (strcmp(shape, other_shape) != 0) {
        note(current, item->desc->name, "the other engine has no operation of this name, shape and type");
        return SMF_OK;
    }
    if (call->rows > smf_op_plan_of(op)->max_tokens || call->max_kv_len > smf_op_plan_of(op)->max_context) {
        note(current, item->desc->name, "some cases are past the other engine's limits");
        return SMF_OK;
    }
    race->other_launcher = (bench_launcher){.op = op, .route = SMF_DISPATCH};
    return enter_op(current, race, &race->other_launcher, &race->works[0], "the other engine", error);
}

static void record(run *current, const heat *race, bench_case *item) {
    smf_arena *arena = &current->results->arena;
    item->has_run = true;
    item->flops = race->works[0].flops;
    item->bytes = race->works[0].bytes;
    for (size_t i = 0; i < race->count; i++) {
        const bench_contender *contender = &race->contenders[i];
        if (contender->standing != BENCH_PASSED && contender->launch == bench_launch_op) {
            item->wrong = smf_arena_printf(arena, "%s: %s", contender->name, contender->reason.message);
        } else if (contender->standing != BENCH_PASSED) {
            note(current, contender->name, contender->reason.message);
        } else if (i == 0) {
            item->seconds = contender->seconds;
        } else if (i < race->baseline_end) {
            item->baseline = smf_arena_strdup(arena, contender->name);
            item->baseline_seconds += contender->seconds;
        } else if (i < race->dense_end) {
            item->dense_seconds = contender->seconds * (item->flops / contender->work->flops);
        } else {
            item->other_engine_seconds = contender->seconds;
        }
    }
    if (item->wrong)
        item->seconds = 0;
}

static smf_status race_case(run *current, heat *race, bench_case *item, smf_error *error) {
    race->launcher = (bench_launcher){.op = item->op, .route = SMF_DISPATCH};
    if (item->section != BENCH_ROWS)
        SMF_TRY(measure_peak(current, item->desc, error));
    SMF_TRY(enter_sizes(current, race, item, &item->sizes, item->variant, error));
    SMF_TRY(enter_baseline(current, race, item, error));
    race->baseline_end = race->count;
    SMF_TRY(enter_dense_twin(current, race, item, error));
    race->dense_end = race->count;
    if (current->options->other && item->section != BENCH_ROWS && item->section != BENCH_RECURRENT)
        SMF_TRY(enter_other_engine(current, race, item, error));
    SMF_TRY(bench_race(current->rig, race->contenders, race->count, BENCH_COMPARE, error));
    record(current, race, item);
    return SMF_OK;
}

static smf_status run_case(run *current, size_t index, smf_error *error) {
    bench_cases *cases = &current->results->cases;
    char sizes[96], what[256];
    bench_sizes_format(&cases->items[index].sizes, sizes, sizeof sizes);
    smf_format(what, sizeof what, "%s, %s", cases->items[index].desc->name, sizes);
    if (current->options->on_progress)
        current->options->on_progress(index, cases->count, what);
    heat race = {0};
    smf_status status = race_case(current, &race, &cases->items[index], error);
    release_heat(current, &race);
    if (status == SMF_ERROR_MEMORY) {
        note(current, what, error->message);
        return SMF_OK;
    }
    return smf_prefix_failure(status, error, "%s: ", what);
}

static smf_status run_cases(run *current, smf_error *error) {
    bench_results *results = current->results;
    if (!current->rig->check_only)
        SMF_TRY(bench_measure_copy(current->rig, &results->copy_rate, error));
    size_t wrong = 0, ran = 0;
    for (size_t i = 0; i < results->cases.count; i++) {
        SMF_TRY(run_case(current, i, error));
        wrong += results->cases.items[i].wrong != NULL;
        ran += results->cases.items[i].has_run;
    }
    if (ran == 0)
        return SMF_FAIL(error, SMF_ERROR_MEMORY, "no case fits into the device's free memory");
    if (wrong)
        return SMF_FAIL(
            error, SMF_ERROR_UNSUPPORTED,
            "%zu of %zu cases gave a wrong result and were not timed; `smforge verify` tells more", wrong,
            ran);
    return smf_arena_status(&results->arena, error);
}

smf_status bench_run(bench_rig *rig, const bench_options *options, bench_results *results, smf_error *error) {
    SMF_TRY(bench_list_cases(rig->context, rig->is_gpu, &options->choice, &results->arena, &results->cases,
                             error));
    results->compares_exactness = options->other &&
                                  smf_context_binding(rig->context).prefix_continuation_bit_exact &&
                                  !smf_context_binding(options->other).prefix_continuation_bit_exact;
    run current = {.rig = rig, .options = options, .results = results};
    if (options->other && !results->compares_exactness)
        note(&current, "bit-exactness on against off",
             "this needs a bit-exact engine, and after --against one that is not");
    if (!options->without_peers && !rig->is_simulated) {
        current.gemm_peer.peer = rig->is_gpu ? &bench_cublaslt : &bench_openblas;
        current.pytorch_peer.peer = rig->is_gpu ? &bench_pytorch : NULL;
    }
    smf_status status = run_cases(&current, error);
    close_peer(&current.gemm_peer);
    close_peer(&current.pytorch_peer);
    return status;
}

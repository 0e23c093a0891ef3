#include "bench/bench.h"
#include "cli/measuring.h"
#include "cli/messages.h"
#include "cli/values.h"
#include "internal/engines.h"

enum {
    MAX_THREADS = 1024,
    MAX_PAGE_SIZE = 1 << 16,
};

#define AFTER_A_BAR(id, name) "|" name
static const char barred_sections[] = BENCH_SECTIONS(AFTER_A_BAR);

static smf_status read_rows(const cli_call *call, smf_arena *arena, bench_choice *choice, smf_error *error) {
    smf_strings words = {0};
    SMF_TRY(cli_list(call, "rows", arena, &words, error));
    int64_t *rows = smf_arena_alloc(arena, words.count + 1, sizeof *rows);
    if (!rows)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < words.count; i++)
        SMF_TRY(cli_read_integer("rows", words.items[i], 1, INT32_MAX, &rows[i], error));
    choice->rows = rows;
    choice->row_count = words.count;
    return SMF_OK;
}

static smf_status read_backend(const cli_call *call, smf_backend *backend, smf_error *error) {
    static const smf_backend places[] = {SMF_BACKEND_CUDA, SMF_BACKEND_CPU};
    int on = -1;
    SMF_TRY(cli_choice(call, "on", &on, error));
    bool names_gpu = call->sim || cli_value(call, "device") || cli_value(call, "target");
    *backend = on >= 0 ? places[on] : names_gpu ? SMF_BACKEND_CUDA : SMF_BACKEND_NONE;
    if (*backend == SMF_BACKEND_CPU && names_gpu)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--on cpu does not go with --sim, --device or --target");
    return SMF_OK;
}

/* The resources that a run must release. */
typedef struct holdings {
    bench_options options;
    bench_results results;
    smf_engine *engine, *other_engine;
    smf_context *other;
    bench_rig rig;
} holdings;

static smf_status read_options(const cli_call *call, smf_arena *arena, bench_options *options,
                               smf_error *error) {
    *options = (bench_options){.choice.page_size = BENCH_USUAL_PAGE_SIZE,
                               .without_peers = cli_value(call, "no-peers") != NULL,
                               .python = cli_value(call, "python") ? cli_value(call, "python") : "python3",
                               .on_progress = cli_show_case};
    SMF_TRY(cli_list(call, "op", arena, &options->choice.ops, error));
    SMF_TRY(cli_choices(call, "section", &options->choice.sections, error));
    SMF_TRY(read_rows(call, arena, &options->choice, error));
    return cli_integer(call, "page-size", 1, MAX_PAGE_SIZE, &options->choice.page_size, error);
}

static smf_status prepare(const cli_call *call, holdings *held, smf_error *error) {
    const char *target_name = cli_value(call, "target"), *against = cli_value(call, "against");
    smf_compute_capability target = SMF_CC_NONE;
    smf_backend backend = SMF_BACKEND_NONE;
    int64_t threads = 0;
    SMF_TRY(read_options(call, &held->results.arena, &held->options, error));
    SMF_TRY(read_backend(call, &backend, error));
    SMF_TRY(cli_integer(call, "threads", 1, MAX_THREADS, &threads, error));
    if (target_name)
        SMF_TRY(smf_compute_capability_parse(target_name, &target, error));
    SMF_TRY(smf_engine_open(call->operand, &held->engine, error));
    if (against)
        SMF_TRY(smf_engine_open(against, &held->other_engine, error));

    if (backend == SMF_BACKEND_NONE && smf_engine_target_at(held->engine, 0) == SMF_CC_NONE)
        backend = SMF_BACKEND_CPU;
    SMF_TRY(cli_open_rig(call, backend, (int)threads, &held->rig, error));
    if (backend == SMF_BACKEND_NONE && !held->rig.is_gpu)
        cli_warn("no GPU was found (--on gpu says why), so this measures the CPU backend");
    if (target == SMF_CC_CURRENT)
        target = smf_device_cc(&held->rig.device);
    SMF_TRY(bench_rig_bind(&held->rig, held->engine, target, &held->rig.context, error));
    if (against)
        SMF_TRY(bench_rig_bind(&held->rig, held->other_engine, target, &held->other, error));
    held->options.other = held->other;
    if (!held->options.choice.sections)
        held->options.choice.sections = held->rig.is_gpu ? ~0U : 1U << BENCH_GEMM;
    return SMF_OK;
}

static smf_status measure(const cli_call *call, holdings *held, smf_error *error) {
    smf_status status = bench_run(&held->rig, &held->options, &held->results, error);
    bool failed;
    smf_json report = smf_json_report(&failed);
    smf_json_bool(report, "passed", status == SMF_OK);
    smf_json_string(report, "engine", call->operand);
    smf_json_string(report, "against", cli_value(call, "against"));
    bench_report_rig(&held->rig, report);
    bench_report_results(&held->rig, &held->results, report);
    return cli_print_measurements(call, smf_json_finish(report), cli_print_benchmark, status, error);
}

static smf_status run(const cli_call *call, smf_error *error) {
    holdings held = {0};
    smf_status status = prepare(call, &held, error);
    if (status == SMF_OK)
        status = measure(call, &held, error);
    smf_context_destroy(held.other);
    bench_rig_close(&held.rig);
    smf_engine_close(held.engine);
    smf_engine_close(held.other_engine);
    smf_arena_release(&held.results.arena);
    return status;
}

const cli_command cli_bench_command = {
    .name = "bench",
    .operand = "ENGINE",
    .summary = "Time an engine's routes beside cuBLASLt, PyTorch or OpenBLAS.",
    .details = "Each result is checked before it is timed; a wrong one gives exit status 1, a missed speed\n"
               "target does not. Attention sizes read SEQUENCES x NEW TOKENS on ALL TOKENS. A speed above 1\n"
               "means that the engine is faster. SMFORGE_CUBLASLT and SMFORGE_OPENBLAS name those libraries.",
    .options =
        {{.name = "on",
          .value = "PLACE",
          .choices = "gpu|cpu",
          .help = "where to run (default: a GPU if there is one)"},
         {.name = "section",
          .value = "LIST",
          .choices = &barred_sections[1],
          .help = "the work to do\n(default: all; on the CPU, gemm)"},
         {.name = "rows",
          .value = "LIST",
          .help = "row counts of GEMM and row operations (default: a sweep, and every route)"},
         {.name = "page-size", .value = "N", .help = "tokens in a page of the KV cache (default: 16)"},
         {.name = "against",
          .value = "ENGINE",
          .help = "also time another engine, such as one not bit-exact"},
         {.name = "target", .value = "TARGET", .help = "run this target's code, such as sm_80 on an H100"},
         {.name = "threads", .value = "N", .help = "on the CPU, for both sides (default: one for each CPU)"},
         {.name = "python", .value = "PROGRAM", .help = "an interpreter with PyTorch (default: python3)"},
         {.name = "no-peers", .help = "leave out cuBLASLt, PyTorch and OpenBLAS"},
         CLI_MEASURING_OPTIONS},
    .run = run,
};

#include "bench/peers/microscaled.h"

#include "internal/support.h"

#include <smforge/memory.h>

static smf_status quantise_x(bench_rig *rig, const bench_work *work, smf_error *error) {
    bench_launcher launcher = {.route = SMF_DISPATCH};
    SMF_TRY(smf_op_find(rig->context, work->call.desc.name, &launcher.op, error));
    SMF_TRY(bench_launcher_reserve(rig, &launcher, work, error));
    SMF_TRY(bench_launch_op(rig, &launcher, work, 0, error));
    return smf_context_synchronize(rig->context, error);
}

smf_status bench_microscaled_create(bench_rig *rig, const bench_work *work, bench_microscaled *operands,
                                    smf_error *error) {
    const smf_op_desc *op = &work->call.desc;
    smf_packed_layout layout = smf_packed_layout_of(op);
    harness_weights weights = bench_weights(work);
    *operands = (bench_microscaled){
        .context = rig->context,
        .w = layout.values,
        .w_scales = layout.records,
        .x_stride = layout.groups * layout.group,
        .w_stride = layout.depth,
        .global_scale =
            harness_row_scale(&weights, 0) * (smf_uses_input_scale(op) ? harness_input_scale(&weights) : 1),
    };
    if (smf_round_up(smf_ceil_div(op->k, layout.group), SMF_SCALE_TILE_GROUPS) != layout.groups)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "it pads the scales of this k otherwise; compare at a multiple of %d",
                        SMF_SCALED_DEPTH_UNIT);

    /* The workspace starts with the rows of x, and their tiles of scales follow. */
    int64_t rows = work->call.shape.rows, value_bytes = rows * operands->x_stride * layout.bits / 8;
    size_t bytes = (size_t)(value_bytes + smf_round_up(rows, SMF_SCALE_TILE_ROWS) * layout.groups);
    SMF_SCOPED_ARENA(arena);
    void *staged = smf_arena_alloc(&arena, bytes, 1);
    if (!staged)
        return SMF_FAIL_MEMORY(error);
    SMF_TRY(quantise_x(rig, work, error));
    SMF_TRY(smf_memory_download(rig->context, staged, rig->workspace, bytes, error));
    SMF_TRY(smf_memory_alloc(rig->context, bytes, (void **)&operands->x, error));
    operands->x_scales = operands->x + value_bytes;
    return smf_memory_upload(rig->context, operands->x, staged, bytes, error);
}

void bench_microscaled_release(bench_microscaled *operands) {
    if (operands->x)
        smf_memory_free(operands->context, operands->x);
    *operands = (bench_microscaled){0};
}

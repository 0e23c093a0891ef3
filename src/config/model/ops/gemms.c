/* One of a model's GEMMs as operations: one for each format that its layers have. */
#include "config/model/ops/rank.h"

#include "base/text.h"
#include "config/limits.h"
#include "formats/weights.h"

#include <inttypes.h>
#include <string.h>

enum {
    RANGE_BYTES = 24 /* of a range of layers as text */
};

static bool is_commonest(const smf_format_uses *uses, const smf_format_use *use) {
    for (const smf_format_use *other = uses->items; other < uses->items + uses->count; other++) {
        bool wins_tie = (other->format.weights != 0) != (use->format.weights != 0)
                            ? other->format.weights != 0
                            : other < use;
        if (other->slice == use->slice && (other->count == use->count ? wins_tie : other->count > use->count))
            return false;
    }
    return true;
}

/* Whether another operation would also end in the name of this one's weight_format. */
static bool has_namesake(const smf_format_uses *uses, const smf_format_use *use) {
    for (const smf_format_use *other = uses->items; other < uses->items + uses->count; other++)
        if (other != use && other->slice == use->slice && other->format.weights == use->format.weights)
            return true;
    return false;
}

/* Dense weights go by the checkpoint's type, not by dtype:, so that every target has the same names. */
static const char *name_of(const smf_model *model, const smf_gemm_shape *shape, const smf_format_uses *uses,
                           const smf_format_use *use, smf_arena *arena) {
    static const char *const activations[] = {"", "_static", "_token", "_block", "_ue8m0"};
    smf_module_format format = use->format;
    char buffer[SMF_LIMIT_NAME_BYTES + 1];
    smf_text name = smf_text_over(buffer, sizeof buffer);
    smf_text_append(&name, "%s", shape->name);
    if (use->slice)
        smf_text_append(&name, "_%s", shape->parts[use->slice - 1].name);
    if (is_commonest(uses, use))
        return smf_arena_strdup(arena, buffer);
    smf_text_append(&name, "_%s",
                    format.weights                   ? smf_weight_format_names[format.weights]
                    : model->dtype == SMF_DTYPE_BF16 ? "bf16"
                    : model->dtype == SMF_DTYPE_F32  ? "f32"
                                                     : "f16");
    if (has_namesake(uses, use)) {
        if (format.group_size)
            smf_text_append(&name, "_g%d", format.group_size);
        smf_text_append(&name, "%s%s%s", format.zero_points ? "_zp" : "", format.act_order ? "_ordered" : "",
                        activations[format.activations]);
    }
    return smf_arena_strdup(arena, buffer);
}

/* A rank's share of a block's rows would take a row of scales that fits its shape, and belongs to others. */
static smf_status check_blocks(const smf_gemm_shape *shape, const smf_format_use *use, const smf_op_desc *op,
                               smf_error *error) {
    if (op->weight_format != SMF_WEIGHTS_FP8_BLOCK || op->group_size == 0 || shape->whole_n <= shape->n)
        return SMF_OK;
    for (int i = 0; i < SMF_MOST_FUSED; i++) {
        int64_t rows = use->slice || !shape->parts->name ? op->n : shape->parts[i].n;
        if (rows % op->group_size != 0)
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "tensor_parallel leaves %s %" PRId64 " rows of a layer, which splits a block of "
                            "%d that share a scale; choose a number that leaves a multiple of %d",
                            op->name, rows, op->group_size, op->group_size);
    }
    return SMF_OK;
}

static smf_status check_split(const smf_gemm_shape *shape, const smf_op_desc *op, smf_error *error) {
    if (shape->k_shares > 1 && op->act_order)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "tensor_parallel: %" PRId64 " splits the k of %s, whose groups act-order (desc_act "
                        "or actorder) scatters over all of k; use one rank, or a checkpoint without it",
                        shape->k_shares, op->name);
    if (shape->k_shares > 1 && op->group_size > 0 && op->k % op->group_size != 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "tensor_parallel: %" PRId64 " leaves %s a k of %" PRId64 ", which splits a group of "
                        "%d %s weights that share a scale; choose a number that leaves a multiple of %d",
                        shape->k_shares, op->name, op->k, op->group_size,
                        smf_weight_format_names[op->weight_format], op->group_size);
    return SMF_OK;
}

static bool is_same_use(const smf_format_use *a, const smf_format_use *b) {
    return a->slice == b->slice && smf_same_format(a->format, b->format);
}

static void merge(smf_format_uses *all, smf_format_uses more) {
    for (const smf_format_use *use = more.items; use && use < more.items + more.count; use++) {
        size_t i = 0;
        while (i < all->count && !is_same_use(&all->items[i], use))
            i++;
        if (i == all->count)
            all->items[all->count++] = *use;
        else
            all->items[i].count += use->count;
    }
}

static void append_layers(smf_text *text, const smf_format_use *use) {
    for (const smf_layer_range *range = use->layers; range < use->layers + use->range_count; range++) {
        smf_text_append(text, "%s%" PRId64, range > use->layers ? ", " : "", range->first);
        if (range->last > range->first)
            smf_text_append(text, "-%" PRId64, range->last);
    }
}

static void note_layers(const char *op, const smf_format_use *served, smf_format_uses uses, smf_arena *arena,
                        smf_strings *notes) {
    for (const smf_format_use *use = uses.items; use && use < uses.items + uses.count; use++) {
        if (!is_same_use(use, served))
            continue;
        size_t size = use->range_count * RANGE_BYTES + 1;
        char *buffer = smf_arena_alloc(arena, size, 1);
        if (!buffer)
            return;
        smf_text layers = smf_text_over(buffer, size);
        append_layers(&layers, use);
        smf_strings_add(notes, arena, "%s serves layer%s %s", op, strpbrk(buffer, ",-") ? "s" : "", buffer);
    }
}

static smf_status add_formats(smf_rank *rank, const smf_gemm_shape *shape, smf_format_uses uses,
                              smf_format_uses more) {
    smf_arena *arena = rank->arena;
    smf_format_use room[2 * SMF_LIMIT_GEMM_FORMATS] = {0};
    smf_format_uses all = {room, 0};
    merge(&all, uses);
    merge(&all, more);
    all.count += all.count == 0; /* the zeroed first item is a whole dense GEMM */
    for (const smf_format_use *use = room; use < room + all.count; use++) {
        smf_op_desc op = {
            .name = name_of(rank->model, shape, &all, use, arena),
            .n = use->slice ? shape->parts[use->slice - 1].n : shape->n,
            .k = shape->k,
            .whole_n = shape->whole_n,
            .weight_format = use->format.weights,
            .group_size = use->format.group_size,
            .activation_scales = use->format.activations,
            .zero_points = use->format.zero_points,
            .act_order = use->format.act_order,
            .gptq_v2 = rank->model->is_gptq_v2 && use->format.weights,
            .experts = shape->experts,
            .top_k = shape->top_k,
            .grouping = shape->grouping,
        };
        SMF_TRY(smf_arena_status(arena, rank->error));
        SMF_TRY(check_blocks(shape, use, &op, rank->error));
        SMF_TRY(check_split(shape, &op, rank->error));
        smf_rank_add(rank, op.name, shape->experts ? SMF_OP_GROUPED_GEMM : SMF_OP_GEMM, op);
        if (all.count > 1) {
            note_layers(op.name, use, uses, arena, &rank->list->notes);
            note_layers(op.name, use, more, arena, &rank->list->notes);
        }
    }
    return SMF_OK;
}

void smf_rank_add_merged_gemm(smf_rank *rank, smf_model_gemm which, smf_model_gemm also,
                              smf_gemm_shape shape) {
    const smf_format_uses *formats = rank->model->formats, none = {0};
    if (rank->status == SMF_OK)
        rank->status = add_formats(rank, &shape, formats[which], also == which ? none : formats[also]);
}

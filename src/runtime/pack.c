/* smf_pack: checks a fused operation's layers against each other, and packs their rows on several threads. */
#include "base/arithmetic.h"
#include "base/sized.h"
#include "base/system.h"
#include "cpu/backend.h"
#include "formats/pack/layer.h"
#include "runtime/call.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    BYTES_PER_THREAD = 1 << 20,
    MOST_THREADS = 16, /* more would only wait for memory */
};

typedef struct packing {
    const smf_layer *layer;
    char *packed;
    pthread_mutex_t lock;
    size_t failed_task; /* the first, so that the message does not depend on timing */
    smf_error error;
} packing;

static void pack_task(void *job, size_t task, size_t only) {
    (void)only;
    packing *work = job;
    int64_t first = (int64_t)task * SMF_PACK_TASK_ROWS;
    smf_error error;
    if (smf_pack_scales(work->layer, first, work->packed, &error) == SMF_OK &&
        smf_pack_values(work->layer, first, work->packed, &error) == SMF_OK)
        return;
    pthread_mutex_lock(&work->lock);
    if (task < work->failed_task) {
        work->failed_task = task;
        work->error = error;
    }
    pthread_mutex_unlock(&work->lock);
}

static smf_status pack_layers(smf_cpu *cpu, const smf_layer *layers, size_t count, char *packed,
                              smf_error *error) {
    for (const smf_layer *layer = layers; layer < layers + count; layer++) {
        packing work = {layer, packed, PTHREAD_MUTEX_INITIALIZER, .failed_task = SIZE_MAX};
        smf_cpu_run(cpu, pack_task, &work, smf_ceil_div(layer->rows, SMF_PACK_TASK_ROWS), 1,
                    (double)layer->rows * (double)layer->op->k);
        if (work.failed_task != SIZE_MAX)
            return smf_error_copy(error, &work.error);
    }
    return SMF_OK;
}

static smf_status check_apart(const smf_checkpoint_layer *layer, const void *packed, int64_t bytes,
                              smf_error *error) {
    for (const smf_checkpoint_tensor *tensor = layer->tensors; tensor < layer->tensors + layer->count;
         tensor++) {
        uintptr_t to_packed = (uintptr_t)packed - (uintptr_t)tensor->data;
        if (to_packed < (uintptr_t)smf_tensor_bytes(tensor) || -to_packed < (uintptr_t)bytes)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "packed overlaps %s; give it memory of its own",
                            tensor->name);
    }
    return SMF_OK;
}

static smf_status read_layers(const smf_op_desc *op, const smf_pack_args *args, smf_layer *layers,
                              smf_error *error) {
    const char *format = args->checkpoint_format ? args->checkpoint_format : op->gptq_v2 ? "gptq_v2" : "gptq";
    if (strcmp(format, "gptq") != 0 && strcmp(format, "gptq_v2") != 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "checkpoint_format is '%s'; use gptq or gptq_v2",
                        format);
    if (op->gptq_v2 && strcmp(format, "gptq_v2") != 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "checkpoint_format is gptq, and the operation was built for gptq_v2; leave it out, "
                        "or build from this checkpoint's config");
    bool has_block_scales = op->packing == SMF_PACKING_ROWS && op->group_size;
    int64_t rows = 0;
    for (size_t i = 0; i < args->layer_count; i++) {
        layers[i] = (smf_layer){op, smf_packed_layout_of(op), .first_row = rows};
        SMF_TRY(smf_layer_read(&layers[i], &args->layers[i], strcmp(format, "gptq_v2") == 0, error));
        SMF_TRY(check_apart(&args->layers[i], args->packed, smf_packed_matrix_bytes(op), error));
        if (has_block_scales && rows % SMF_PACKED_BLOCK_ROWS != 0)
            return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                            "%s would start at column %" PRId64
                            ", and block scales need a multiple of %d here; give "
                            "each layer an operation of its own, with the fused width as its whole_n",
                            layers[i].weights.tensor->name, rows, SMF_PACKED_BLOCK_ROWS);
        rows += layers[i].rows;
    }
    if (rows == op->n)
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "%s%s %" PRId64 " rows, and the operation's n is %" PRId64
                    "; give every layer that it fuses",
                    layers[0].weights.tensor->name,
                    args->layer_count > 1 ? " and the other layers have" : " has", rows, op->n);
}

/* The layers share one gather of x, so they must agree on its order. */
static smf_status settle_order(smf_layer *layers, size_t count, int32_t *order, int32_t *spare,
                               smf_error *error) {
    const smf_op_desc *op = layers->op;
    for (size_t i = 0; i < count; i++) {
        SMF_TRY(smf_layer_order(&layers[i], i == 0 ? order : spare, error));
        if (i > 0 && order && spare && memcmp(order, spare, (size_t)op->k * sizeof *order) != 0)
            return SMF_FAIL(
                error, SMF_ERROR_UNSUPPORTED,
                "%s differs from %s, so they cannot be fused; give each layer an operation of its "
                "own, with the fused width as its whole_n",
                layers[i].g_idx->name, layers[0].g_idx->name);
        layers[i].order = order;
    }
    return SMF_OK;
}

/* Clears all that no row of a layer writes. */
static void clear_padding(const smf_packed_layout *layout, char *packed, int64_t bytes) {
    int64_t last_values = SMF_PACKED_BLOCK_ROWS * layout->row_bytes,
            tail = layout->order - layout->record_pitch;
    memset(packed, 0, (size_t)layout->values);
    memset(packed + layout->records - last_values, 0, (size_t)last_values);
    memset(packed + tail, 0, (size_t)(bytes - tail));
}

static smf_status fill(const smf_op *op, smf_layer *layers, size_t count, int32_t *spare, char *packed,
                       smf_error *error) {
    const smf_packed_layout *layout = &layers->layout;
    clear_padding(layout, packed, smf_packed_matrix_bytes(layers->op));
    SMF_TRY(settle_order(layers, count, spare ? (int32_t *)(packed + layout->order) : NULL, spare, error));
    /* x is quantised once for all layers, and the largest scale clamps none of their inputs. */
    float *input_scale = (float *)(packed + layout->input_scale);
    for (size_t i = 0; i < count; i++)
        *input_scale = fmaxf(*input_scale, layers[i].input_scale);

    if (op->context->cpu)
        return pack_layers(op->context->cpu, layers, count, packed, error);
    smf_cpu *cpu = NULL;
    int64_t threads =
        smf_min(smf_min(smf_usable_cpus(), MOST_THREADS), smf_ceil_div(layout->bytes, BYTES_PER_THREAD));
    SMF_TRY(smf_cpu_create((int)threads, &cpu, error));
    smf_status status = pack_layers(cpu, layers, count, packed, error);
    smf_cpu_destroy(cpu);
    return status;
}

size_t smf_op_packed_matrix_bytes(const smf_op *op) {
    return op ? (size_t)smf_packed_matrix_bytes(&op->plan->desc) : 0;
}

size_t smf_op_packed_bytes(const smf_op *op) {
    return op ? smf_op_packed_matrix_bytes(op) * (size_t)smf_max(op->plan->desc.experts, 1) : 0;
}

static smf_status check_arguments(const smf_op *op, const smf_pack_args *args, smf_error *error) {
    size_t bytes = smf_op_packed_matrix_bytes(op);
    if (bytes == 0)
        return SMF_REFUSE(op, error, "it has no quantised weights to pack; build it with a weight_format");
    if (!args->layers || args->layer_count < 1 || args->layer_count > (size_t)op->plan->desc.n)
        return SMF_REFUSE(op, error, "there are %zu layers to pack; give each one that it fuses",
                          args->layers ? args->layer_count : 0);
    if (!args->packed || args->packed_bytes < bytes)
        return SMF_REFUSE(op, error, "its packed weights take %zu bytes, and packed has %zu; size it by %s",
                          bytes, args->packed ? args->packed_bytes : 0,
                          op->plan->desc.experts ? "smf_op_packed_matrix_bytes" : "smf_op_packed_bytes");
    uintptr_t address = (uintptr_t)args->packed, mask = SMF_PACKED_CHUNK_BYTES - 1;
    return address & mask ? smf_refuse_address(op, "packed", address, mask, error) : SMF_OK;
}

smf_status smf_pack(const smf_op *op, const smf_pack_args *given, uint64_t *layout, smf_error *error) {
    if (!op || !given || !layout)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_pack needs an operation, arguments and a place for the layout");
    *layout = 0;
    smf_pack_args args;
    SMF_TRY(smf_sized_read(&args, sizeof args, given, "smf_pack_args", error));
    SMF_TRY(check_arguments(op, &args, error));
    const smf_op_desc *desc = &op->plan->desc;
    smf_layer *layers = calloc(args.layer_count, sizeof *layers);
    int32_t *spare = desc->act_order ? malloc((size_t)desc->k * sizeof *spare) : NULL;
    smf_status status = layers && (spare || !desc->act_order) ? read_layers(desc, &args, layers, error)
                                                              : SMF_FAIL_MEMORY(error);
    if (status == SMF_OK)
        status = fill(op, layers, args.layer_count, spare, args.packed, error);
    free(spare);
    free(layers);
    if (status == SMF_OK)
        *layout = smf_packed_layout_id(desc);
    return smf_prefix_failure(status, error, "%s: ", desc->name);
}

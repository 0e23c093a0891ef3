/* The engine handle: a file's bytes, and the plan that they decode to. */
#include "engine/engine.h"

#include "base/file.h"
#include "engine/screen.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct smf_engine {
    atomic_int references;
    uint8_t *bytes; /* saved as they are, so what a later release added survives */
    size_t size;
    smf_plan plan;
};

static smf_status decode(smf_engine *engine, smf_error *error) {
    smf_sections sections;
    SMF_TRY(
        smf_sections_read((smf_bytes){engine->bytes, engine->size}, &engine->plan.arena, &sections, error));
    if (sections.plan.size > SMF_LARGEST_UNSCREENED_PLAN)
        SMF_TRY(smf_plan_screen(&sections, error));
    SMF_TRY(smf_plan_decode(&sections, &engine->plan, error));
    return smf_plan_validate(&engine->plan, error);
}

/* Takes the bytes over, even if it fails. */
static smf_status adopt(uint8_t *bytes, size_t size, smf_engine **engine, smf_error *error) {
    smf_engine *made = calloc(1, sizeof *made);
    if (!made) {
        free(bytes);
        return SMF_FAIL_MEMORY(error);
    }
    atomic_init(&made->references, 1);
    made->bytes = bytes;
    made->size = size;
    smf_status status = decode(made, error);
    if (status == SMF_OK)
        *engine = made;
    else
        smf_engine_close(made);
    return status;
}

static smf_status duplicate(const void *bytes, size_t size, void **copy, smf_error *error) {
    *copy = malloc(size ? size : 1);
    if (!*copy)
        return SMF_FAIL_MEMORY(error);
    if (size > 0)
        memcpy(*copy, bytes, size);
    return SMF_OK;
}

/* The header comes first, so that another kind of file, or one without an end, costs nothing. */
static smf_status read_stated_size(smf_reading *file, smf_error *error) {
    size_t size = 0;
    SMF_TRY(smf_reading_extend(file, SMF_HEADER_BYTES, error));
    if (smf_header_read((smf_bytes){(uint8_t *)file->bytes, file->size}, &size, NULL) != SMF_OK)
        return SMF_OK; /* decoding says why */
    return smf_reading_extend(file, size + 1, error);
}

/* Closes the engine if it fails. */
static smf_status remember_inputs(const smf_inputs *inputs, smf_engine **engine, smf_error *error) {
    smf_plan *plan = &(*engine)->plan;
    smf_inputs_add_all(&plan->inputs, &plan->arena, inputs);
    if (!plan->arena.failed)
        return SMF_OK;
    smf_engine_close(*engine);
    *engine = NULL;
    return SMF_FAIL_MEMORY(error);
}

smf_status smf_engine_open(const char *path, smf_engine **engine, smf_error *error) {
    if (!path || !engine)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_engine_open needs a path and a place for the engine");
    *engine = NULL;
    SMF_SCOPED_ARENA(arena);
    smf_inputs inputs = {0};
    SMF_SCOPED_WATCH(&inputs, &arena);
    char *bytes = NULL;
    size_t size = 0;
    smf_reading file;
    smf_status status = smf_reading_start(&file, path, "engine", SMF_MAX_ENGINE_BYTES, error);
    if (status == SMF_OK)
        status = read_stated_size(&file, error);
    SMF_TRY(smf_reading_end(&file, status, &bytes, &size));
    status = adopt((uint8_t *)bytes, size, engine, error);
    return status == SMF_OK ? remember_inputs(&inputs, engine, error)
                            : smf_prefix_failure(status, error, "%s: ", path);
}

smf_status smf_engine_from_memory(const void *bytes, size_t size, smf_engine **engine, smf_error *error) {
    if ((!bytes && size > 0) || !engine)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_engine_from_memory needs bytes and a place for the engine");
    *engine = NULL;
    if (size > SMF_MAX_ENGINE_BYTES)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "an engine of %zu bytes is past the limit of %d; check the size", size,
                        SMF_MAX_ENGINE_BYTES);
    size_t stated_size = 0;
    SMF_TRY(smf_header_read((smf_bytes){bytes, size}, &stated_size, error));
    void *copy = NULL;
    SMF_TRY(duplicate(bytes, size, &copy, error));
    return adopt(copy, size, engine, error);
}

smf_status smf_engine_from_plan(const smf_plan *plan, smf_engine **engine, smf_error *error) {
    *engine = NULL;
    uint8_t *bytes = NULL;
    size_t size = 0;
    SMF_TRY(smf_engine_encode(plan, &bytes, &size, error));
    SMF_TRY(adopt(bytes, size, engine, error));
    return remember_inputs(&plan->inputs, engine, error);
}

smf_status smf_engine_save(const smf_engine *engine, const char *path, smf_error *error) {
    if (!engine || !path)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_engine_save needs an engine and a path");
    /* Saving an engine where it came from loses nothing. */
    SMF_TRY(smf_inputs_check(&engine->plan.inputs, path, "engine", error));
    return smf_file_replace(path, engine->bytes, engine->size, error);
}

smf_status smf_engine_to_memory(const smf_engine *engine, void **bytes, size_t *size, smf_error *error) {
    if (!engine || !bytes || !size)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_engine_to_memory needs an engine and places for the bytes and their size");
    SMF_TRY(duplicate(engine->bytes, engine->size, bytes, error));
    *size = engine->size;
    return SMF_OK;
}

bool smf_engine_equal(const smf_engine *a, const smf_engine *b) {
    return a && b && a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

smf_engine *smf_engine_retain(const smf_engine *engine) {
    smf_engine *shared = (smf_engine *)engine;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void smf_engine_close(smf_engine *engine) {
    if (!engine || atomic_fetch_sub(&engine->references, 1) > 1)
        return;
    smf_arena_release(&engine->plan.arena);
    free(engine->bytes);
    free(engine);
}

const char *smf_engine_name(const smf_engine *engine) {
    return engine ? engine->plan.name : "";
}

smf_compute_capability smf_engine_target_at(const smf_engine *engine, size_t index) {
    return engine && index < engine->plan.target_count ? engine->plan.targets[index].cc : SMF_CC_NONE;
}

const smf_plan *smf_engine_plan(const smf_engine *engine) {
    return engine ? &engine->plan : NULL;
}

const smf_target_plan *smf_engine_target(const smf_engine *engine, smf_compute_capability cc) {
    for (size_t i = 0; i < engine->plan.target_count; i++)
        if (engine->plan.targets[i].cc == cc)
            return &engine->plan.targets[i];
    return cc == SMF_CC_NONE ? &engine->plan.cpu : NULL;
}

const smf_op_plan *smf_target_op(const smf_target_plan *target, const char *name, size_t likely) {
    for (size_t i = 0; i < target->op_count; i++) {
        const smf_op_plan *op = &target->ops[(likely + i) % target->op_count];
        if (strcmp(op->desc.name, name) == 0)
            return op;
    }
    return NULL;
}

const smf_kernel *smf_target_kernel(const smf_target_plan *target, const char *name) {
    for (size_t i = 0; i < target->kernel_count; i++)
        if (strcmp(target->kernels[i].name, name) == 0)
            return &target->kernels[i];
    return NULL;
}

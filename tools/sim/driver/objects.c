// Handles, and the objects behind them.
#include "driver/state.h"

enum {
    HANDLE_STEP = 0x100
}; // clear of the special streams, which are 1 and 2

static const char *const kind_names[] = {"context", "module", "function",        "stream",
                                         "event",   "graph",  "executable graph"};

void *sim_object_create(sim_object_kind kind, size_t size, const sim_object *owner) {
    sim_object *object = calloc(1, size);
    if (!object) {
        (void)SIM_OUT_OF_MEMORY();
        return NULL;
    }
    *object = (sim_object){sim.objects, (void *)(++sim.handles_made * HANDLE_STEP), kind, owner, NULL};
    sim.objects = object;
    return object;
}

void *sim_object_find(sim_object_kind kind, const void *handle) {
    for (sim_object *object = sim.objects; object; object = object->next) {
        if (object->handle == handle && object->kind == kind) {
            return object;
        }
    }
    sim_error_set(&sim.error, kind == SIM_CONTEXT ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE,
                  "%p is not a live %s", handle, kind_names[kind]);
    return NULL;
}

static bool is_owned_by(const sim_object *object, const sim_object *owner) {
    while (object->owner && object->owner != owner) {
        object = object->owner;
    }
    return object->owner == owner;
}

void *sim_object_find_here(sim_object_kind kind, const void *handle) {
    sim_object *object = sim_object_find(kind, handle);
    if (object && !is_owned_by(object, &sim.context->object)) {
        sim_error_set(&sim.error, CUDA_ERROR_INVALID_HANDLE, "the %s belongs to another context",
                      kind_names[kind]);
        return NULL;
    }
    return object;
}

// The list is newest first, so an object goes before its owner does.
static void destroy_matching(const sim_object *owner, const sim_object *itself) {
    for (sim_object **link = &sim.objects; *link;) {
        sim_object *object = *link;
        bool is_last = object == itself;
        if (!is_last && !is_owned_by(object, owner)) {
            link = &object->next;
            continue;
        }
        *link = object->next;
        if (object->clean_up) {
            object->clean_up(object);
        }
        free(object);
        if (is_last) {
            return;
        }
    }
}

void sim_object_destroy(sim_object *object) {
    destroy_matching(object, object);
}

void sim_object_destroy_owned(const sim_object *owner) {
    destroy_matching(owner, NULL);
}

CUresult sim_destroy_handle(sim_object_kind kind, const void *handle) {
    sim_object *object = sim_object_find(kind, handle);
    if (object) {
        sim_object_destroy(object);
    }
    return sim.error.code;
}

SIM_EXPORT size_t smf_sim_live_objects(void) {
    sim_lock();
    size_t count = 0;
    for (const sim_object *object = sim.objects; object; object = object->next) {
        count += object->kind != SIM_CONTEXT && object->kind != SIM_FUNCTION;
    }
    for (size_t slot = 0; slot < SIM_HEAP_SLOTS; slot++) {
        count += sim.heap.slots[slot] != NULL;
    }
    sim_unlock();
    return count;
}

/* A route with its expressions compiled: each has become the slot where a program leaves its value. */
#ifndef SMF_ENGINE_ROUTE_PROGRAM_H
#define SMF_ENGINE_ROUTE_PROGRAM_H

#include "engine/plan.h"
#include "engine/scope.h"

typedef struct smf_map_program {
    const smf_tensor_map *map;
    size_t argument; /* its index among the launch's arguments */
    smf_slot base;
    smf_slot dims[SMF_MAX_TENSOR_RANK], byte_strides[SMF_MAX_TENSOR_RANK - 1], box[SMF_MAX_TENSOR_RANK];
} smf_map_program;

typedef struct smf_launch_program {
    smf_slot when, grid[3];
    smf_slot arguments[SMF_MAX_ARGUMENTS]; /* unset for a tensor map */
    smf_map_program *maps;
    size_t map_count;
} smf_launch_program;

typedef struct smf_route_program {
    /* Decides whether a call may take the route. */
    smf_program guard;
    smf_slot when;
    /* Computes everything else. */
    smf_program body;
    smf_slot workspace_bytes, zeroed_bytes;
    smf_launch_program *launches;
} smf_route_program;

/* Fails with SMF_ERROR_INPUT if an expression, argument list or tensor map is not well formed. */
smf_status smf_route_compile(const smf_route *route, const smf_scope *scope, smf_arena *arena,
                             smf_route_program *program, smf_error *error);

#endif

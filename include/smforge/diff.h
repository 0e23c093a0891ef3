/* What changed between two engines, and whether outputs will. Part of libsmforge-builder. */
#ifndef SMFORGE_DIFF_H
#define SMFORGE_DIFF_H

#include <smforge/fleet.h>

typedef struct smf_diff_summary {
    size_t struct_size;
    size_t change_count;   /* a device of the fleet that the new engine does not serve always counts */
    bool identical;        /* the engines have the same bytes */
    bool numerics_changed; /* some call that both accept may give other bits */
    bool breaking;         /* a device, a driver, a call or the old engine's bit-exactness is lost */
} smf_diff_summary;

/* Compares the code that the fleet's devices would run or, if fleet is NULL or empty, every target, the CPU
 * and every known card on every driver. json gets the document that `smforge diff --json` prints; free it
 * with smf_free. summary and json may be NULL. */
SMF_API smf_status smf_engine_diff(const smf_engine *before, const smf_engine *after, const smf_fleet *fleet,
                                   smf_diff_summary *summary, char **json, smf_error *error);

#endif

/* Counting b's bytes back from its last turns the overlap of two regions into one question:
 * can multiples of the strides, and a remainder within the two rows, add up to the distance? */
#include "runtime/regions.h"

#include "base/arithmetic.h"

#include <string.h>

enum {
    /* Nested axes take a step or two each. If the search takes more than this, the call is refused. */
    MAX_STEPS = 1 << 16
};

typedef struct term {
    int64_t stride, most; /* the term adds from 0 to `most` strides */
} term;

typedef struct sum {
    term terms[2 * SMF_MAX_AXES]; /* the longest stride first */
    int count;
    int64_t row_reach; /* the most that the two rows can add */
    int steps_left;
} sum;

static int64_t span_bytes(const smf_region *region) {
    int64_t span = region->row_bytes;
    for (int i = 0; i < SMF_MAX_AXES; i++)
        if (region->axes[i].count > 1)
            span += (region->axes[i].count - 1) * region->axes[i].stride_bytes;
    return span;
}

/* Inserts a term in order of stride, and merges it with any term of equal stride. */
static void add_term(sum *all, term added) {
    int at = 0;
    while (at < all->count && all->terms[at].stride > added.stride)
        at++;
    if (at < all->count && all->terms[at].stride == added.stride) {
        all->terms[at].most += added.most;
        return;
    }
    memmove(all->terms + at + 1, all->terms + at, (size_t)(all->count++ - at) * sizeof added);
    all->terms[at] = added;
}

static void add_axes(sum *all, const smf_region *region) {
    for (int i = 0; i < SMF_MAX_AXES; i++)
        if (region->axes[i].count > 1)
            add_term(all, (term){region->axes[i].stride_bytes, region->axes[i].count - 1});
}

/* Whatever the terms from first on add, it is a multiple of their strides' greatest common divisor. The rows
 * must make up the rest of the distance. This settles views of one buffer whose strides differ. */
static bool rows_can_bridge(const sum *all, int first, int64_t distance) {
    int64_t divisor = 0;
    for (int i = first; i < all->count; i++)
        for (int64_t other = all->terms[i].stride; other != 0;) {
            int64_t remainder = divisor % other;
            divisor = other;
            other = remainder;
        }
    return divisor == 0 || distance % divisor <= all->row_reach;
}

/* Whether the terms from `first` on and the rows can sum to distance. reach is their largest sum. */
static bool can_add_up(sum *all, int first, int64_t reach, int64_t distance) {
    if (first == all->count)
        return true;
    if (!rows_can_bridge(all, first, distance))
        return false;
    term next = all->terms[first];
    reach -= next.stride * next.most;
    int64_t least = smf_ceil_div(smf_max(distance - reach, 0), next.stride);
    for (int64_t times = smf_min(distance / next.stride, next.most); times >= least && all->steps_left-- > 0;
         times--)
        if (can_add_up(all, first + 1, reach, distance - times * next.stride))
            return true;
    return false;
}

smf_overlap smf_regions_overlap(const smf_region *a, const smf_region *b) {
    int64_t b_span = span_bytes(b), reach = span_bytes(a) + b_span - 2;
    uintptr_t distance = (uintptr_t)b->data + (uintptr_t)b_span - 1 - (uintptr_t)a->data;
    if (distance > (uintptr_t)reach)
        return SMF_APART;
    sum all = {.row_reach = a->row_bytes + b->row_bytes - 2, .steps_left = MAX_STEPS};
    add_axes(&all, a);
    add_axes(&all, b);
    if (can_add_up(&all, 0, reach, (int64_t)distance))
        return SMF_OVERLAPPING;
    return all.steps_left < 0 ? SMF_UNDECIDED : SMF_APART;
}

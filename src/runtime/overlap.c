/* Whether two strided tensors share a byte. Counting b's bytes back from its last makes that one question:
 * can multiples of the strides, and a remainder within the two rows, add up to the distance? */
#include "base/arithmetic.h"
#include "runtime/call.h"

enum {
    /* Axes that nest take a step or two each. Past this many, the call is refused. */
    MAX_STEPS = 1 << 16
};

typedef struct term {
    int64_t stride, most; /* it adds 0 to most times its stride */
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

/* Equal strides make one term. */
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

/* reach is the most that the terms from first on and the rows can give, and distance is from 0 to that. */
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

static bool is_present(const smf_region *region) {
    return region->data && region->row_bytes > 0;
}

smf_overlap smf_regions_overlap(const smf_region *a, const smf_region *b) {
    if (!is_present(a) || !is_present(b))
        return SMF_APART;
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

static smf_overlap overlap_in_a_call(const smf_region *a, const smf_region *b) {
    const int pages = SMF_MAX_AXES - 1;
    if (a->access != SMF_WRITTEN_BY_PAGE || b->access != SMF_WRITTEN_BY_PAGE ||
        a->axes[pages].stride_bytes != b->axes[pages].stride_bytes)
        return smf_regions_overlap(a, b);
    smf_region page_of_a = *a, page_of_b = *b;
    page_of_a.axes[pages].count = page_of_b.axes[pages].count = 1;
    return smf_regions_overlap(&page_of_a, &page_of_b);
}

/* For two regions whose ranges of addresses meet. */
static __attribute__((noinline)) smf_status check_pair(const smf_op *op, const smf_region *a,
                                                       const smf_region *b, smf_error *error) {
    const smf_region *written = a->access == SMF_READ ? b : a, *other = written == a ? b : a;
    if (written->access == SMF_READ || (a->group && a->group == b->group && a->data == b->data))
        return SMF_OK;
    switch (overlap_in_a_call(written, other)) {
    case SMF_APART: return SMF_OK;
    case SMF_OVERLAPPING:
        return SMF_REFUSE(op, error, "%s overlaps %s, and this call writes to it; give it its own memory",
                          written->name, other->name);
    default:
        return SMF_REFUSE(op, error,
                          "%s lies among the rows of %s, with strides too unlike to show that they share no "
                          "byte; give it its own memory, or the same strides",
                          written->name, other->name);
    }
}

smf_status smf_check_overlaps(const smf_op *op, const smf_region *regions, size_t count, smf_error *error) {
    struct range {
        uintptr_t start, end;
        const smf_region *region;
    } ranges[SMF_MAX_REGIONS], *ranges_end = ranges;
    for (const smf_region *region = regions; region < regions + count; region++) {
        if (!is_present(region))
            continue;
        uintptr_t start = (uintptr_t)region->data, end = start + (uintptr_t)span_bytes(region);
        for (const struct range *earlier = ranges; earlier < ranges_end; earlier++)
            if (start < earlier->end && earlier->start < end)
                SMF_TRY(check_pair(op, earlier->region, region, error));
        *ranges_end++ = (struct range){start, end, region};
    }
    return SMF_OK;
}

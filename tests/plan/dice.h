/* Seeded choices that are the same on every machine. C leaves the order of a call's arguments open, so draw
 * one value in a statement. */
#ifndef SMF_TESTS_PLAN_DICE_H
#define SMF_TESTS_PLAN_DICE_H

#include "base/arithmetic.h"
#include "verify/values.h"

typedef struct dice {
    uint64_t seed, rolls;
} dice;

static inline int64_t roll(dice *random, int64_t low, int64_t high) {
    return low + (int64_t)(harness_hash(random->seed, random->rolls++) % (uint64_t)(high - low + 1));
}

static inline bool one_in(dice *random, int chances) {
    return roll(random, 1, chances) == 1;
}

/* From 1 to most. Every order of magnitude is as likely; powers of two, their neighbours and most are common.
 */
static inline int64_t roll_size(dice *random, int64_t most) {
    int64_t power = INT64_C(1) << roll(random, 0, 63 - __builtin_clzll((uint64_t)most));
    int64_t size = one_in(random, 16)  ? most
                   : one_in(random, 3) ? power + roll(random, -1, 1)
                                       : roll(random, power, 2 * power);
    return smf_max(1, smf_min(size, most));
}

/* The same, but mostly a multiple of step, which must not exceed most. */
static inline int64_t roll_multiple(dice *random, int64_t step, int64_t most) {
    return one_in(random, 5) ? roll_size(random, most) : step * roll_size(random, most / step);
}

#define ROLL_ITEM(random, items) (items)[roll(random, 0, (int64_t)SMF_COUNT_OF(items) - 1)]

#endif

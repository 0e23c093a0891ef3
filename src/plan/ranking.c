/* The last step of planning an operation: ranking its candidates into routes. */
#include "plan/routes.h"

#include "plan/problem.h"

#include <math.h>
#include <string.h>

/* One more kernel costs build time and engine size, so it must win by more than this. */
static const double NEW_KERNEL_HANDICAP = 1.02;

enum {
    MAX_CHAIN = 4
};

/* The routes of a regime: the best variant, then fallbacks for as long as a variant has conditions of its
 * own. */
typedef struct chain {
    const smf_candidate *links[MAX_CHAIN];
    size_t length;
} chain;

/* How a candidate fares in the regime being ranked, and the best it has done in any. */
typedef struct standing {
    double cost;
    bool is_routed;
    double closest_ratio;
    const char *closest_winner;
    const smf_regime *closest_regime;
    bool was_timed;
} standing;

typedef struct ranking {
    const smf_problem *problem;
    const smf_candidates *candidates;
    const smf_timings *timings;
    standing *standings;
    const smf_route_list *list;
} ranking;

static bool same_condition(smf_expression a, smf_expression b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The geometric mean over the regime's workloads; infinite if one was not measured. */
static double regime_cost(const ranking *ranked, const smf_candidate *candidate, const smf_regime *regime,
                          bool timed) {
    const smf_problem *problem = ranked->problem;
    double product = 1;
    for (size_t i = 0; i < regime->workload_count; i++) {
        const smf_workload *workload = &regime->workloads[i];
        double seconds = timed ? smf_timings_find(ranked->timings, problem->target->cc, problem->op,
                                                  candidate->name, workload)
                               : candidate->variant->family->cost(candidate->variant, problem, workload);
        product *= seconds > 0 ? seconds : INFINITY;
    }
    return pow(product, 1.0 / (double)regime->workload_count);
}

/* False unless a candidate that takes every call has a cost. */
static bool cost_candidates(const ranking *ranked, const smf_regime *regime, bool timed) {
    bool is_covered = false;
    for (size_t i = 0; i < ranked->candidates->count; i++) {
        const smf_candidate *candidate = &ranked->candidates->items[i];
        ranked->standings[i].cost =
            candidate->rejection ? INFINITY : regime_cost(ranked, candidate, regime, timed);
        is_covered |= isfinite(ranked->standings[i].cost) && !candidate->draft.route.when;
    }
    return is_covered;
}

static double handicap(const ranking *ranked, const smf_draft *draft) {
    for (size_t i = 0; i < draft->route.launch_count; i++)
        if (!smf_target_kernel(ranked->list->target, draft->kernels[i].name))
            return NEW_KERNEL_HANDICAP;
    return 1;
}

static bool may_extend(const chain *routes, const smf_candidate *candidate) {
    smf_expression when = candidate->draft.route.when;
    for (size_t i = 0; i < routes->length; i++)
        if (same_condition(routes->links[i]->draft.route.when, when))
            return false;
    return !when || routes->length + 1 < MAX_CHAIN;
}

static chain cheapest_chain(const ranking *ranked) {
    chain routes = {0};
    do {
        const smf_candidate *best = NULL;
        double best_cost = INFINITY;
        for (size_t i = 0; i < ranked->candidates->count; i++) {
            const smf_candidate *candidate = &ranked->candidates->items[i];
            double cost = ranked->standings[i].cost * handicap(ranked, &candidate->draft);
            if (cost < best_cost && may_extend(&routes, candidate)) {
                best = candidate;
                best_cost = cost;
            }
        }
        if (!best)
            break;
        routes.links[routes.length++] = best;
    } while (routes.links[routes.length - 1]->draft.route.when);
    return routes;
}

static void record_standings(const ranking *ranked, const chain *routes, const smf_regime *regime,
                             bool timed) {
    for (size_t i = 0; i < routes->length; i++)
        ranked->standings[routes->links[i] - ranked->candidates->items].is_routed = true;
    double winning_cost = ranked->standings[routes->links[0] - ranked->candidates->items].cost;
    for (size_t i = 0; i < ranked->candidates->count; i++) {
        standing *own = &ranked->standings[i];
        double ratio = own->cost / winning_cost;
        if (!own->closest_regime || ratio < own->closest_ratio)
            *own = (standing){own->cost, own->is_routed, ratio, routes->links[0]->name, regime, timed};
    }
}

static const char *why_it_lost(smf_arena *arena, const standing *own) {
    if (!isfinite(own->closest_ratio))
        return own->was_timed ? "the timing file has no measurement of it" : "it suits no range of rows";
    const smf_regime *regime = own->closest_regime;
    /* In whole per cent, since a decimal point would follow the locale. */
    return smf_arena_printf(arena, "%s: at best %.0f%% of the %s time of %s, at rows %lld to %lld",
                            own->closest_ratio >= NEW_KERNEL_HANDICAP ? "slower"
                                                                      : "too close to be worth a kernel",
                            100 * own->closest_ratio, own->was_timed ? "measured" : "estimated",
                            own->closest_winner, (long long)regime->min_rows, (long long)regime->max_rows);
}

/* Widens the routes of the regime before, if they are the same. */
static smf_status add_chain(const ranking *ranked, const chain *routes, const chain *before,
                            const smf_regime *regime, smf_error *error) {
    smf_op_plan *op = ranked->list->op;
    for (size_t i = 0; i < routes->length; i++) {
        if (memcmp(routes, before, sizeof *routes) == 0)
            op->routes[op->route_count - 1 - i].max_rows = regime->max_rows;
        else
            SMF_TRY(smf_route_list_add(ranked->list, ranked->problem, routes->links[i], regime->min_rows,
                                       regime->max_rows, error));
    }
    return SMF_OK;
}

smf_status smf_route_best(const smf_problem *problem, smf_candidates *candidates, const smf_timings *timings,
                          const smf_route_list *list, smf_error *error) {
    standing *standings = smf_arena_alloc(problem->arena, candidates->count, sizeof *standings);
    if (!standings)
        return SMF_FAIL_MEMORY(error);
    ranking ranked = {problem, candidates, timings, standings, list};
    smf_regime regimes[SMF_MAX_REGIMES];
    size_t regime_count = smf_variant_table_of(problem->op->kind)->regimes(problem->target, regimes);

    chain last_routes = {0};
    bool any_timed = false;
    for (const smf_regime *regime = regimes; regime < regimes + regime_count; regime++) {
        bool timed = timings && cost_candidates(&ranked, regime, true);
        chain routes =
            timed || cost_candidates(&ranked, regime, false) ? cheapest_chain(&ranked) : (chain){0};
        if (!routes.links[0])
            return smf_explain_no_route(problem, candidates, error);
        any_timed |= timed;
        record_standings(&ranked, &routes, regime, timed);
        SMF_TRY(add_chain(&ranked, &routes, &last_routes, regime, error));
        last_routes = routes;
    }

    for (size_t i = 0; i < candidates->count; i++)
        if (!candidates->items[i].rejection && !standings[i].is_routed)
            candidates->items[i].rejection = why_it_lost(problem->arena, &standings[i]);
    if (timings && !any_timed)
        smf_strings_add(&list->target->warnings, list->arena,
                        "%s is ranked by the cost model, since the timing file does not cover it on %s; "
                        "run smforge tune on such a card",
                        problem->op->name, problem->architecture->name);
    return SMF_OK;
}

#include "verify/cases.h"

#include "internal/support.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void verify_sizes_add(verify_sizes *sizes, int64_t size, int64_t limit) {
    size_t place = 0;
    while (place < sizes->count && sizes->at[place] < size)
        place++;
    bool is_listed = place < sizes->count && sizes->at[place] == size;
    if (size < 1 || size > limit || is_listed || sizes->count == VERIFY_MAX_SIZES)
        return;
    memmove(&sizes->at[place + 1], &sizes->at[place], (sizes->count++ - place) * sizeof size);
    sizes->at[place] = size;
}

void verify_sizes_add_around(verify_sizes *sizes, int64_t size, int64_t step, int64_t limit) {
    for (int side = -1; side <= 1; side++)
        verify_sizes_add(sizes, size + side * step, limit);
}

verify_sizes verify_sizes_of(const int64_t boundaries[SMF_MAX_BOUNDARIES], int64_t fallback) {
    verify_sizes sizes = {0};
    for (size_t i = 0; i < SMF_MAX_BOUNDARIES && boundaries[i]; i++)
        verify_sizes_add(&sizes, boundaries[i], INT32_MAX);
    if (sizes.count == 0)
        verify_sizes_add(&sizes, fallback, INT32_MAX);
    return sizes;
}

static bool is_name_letter(char letter) {
    return isalpha((unsigned char)letter) || letter == '_';
}

/* Reads one comparison: the text up to the next && or ||. Returns its end. */
static const char *add_comparison(verify_sizes *sizes, const char *text, const char *variable,
                                  int64_t limit) {
    verify_sizes with_numbers = *sizes;
    bool names_variable = false;
    while (*text && *text != '&' && *text != '|') {
        const char *start = text++;
        if (is_name_letter(*start)) {
            while (is_name_letter(*text) || isdigit((unsigned char)*text))
                text++;
            size_t length = (size_t)(text - start);
            names_variable |= strlen(variable) == length && strncmp(start, variable, length) == 0;
        } else if (isdigit((unsigned char)*start)) {
            char *end = NULL;
            int64_t number = strtoll(start, &end, 10);
            verify_sizes_add_around(&with_numbers, number > 0 ? smf_min(number, INT32_MAX) : -1, 1, limit);
            text = end;
        }
    }
    if (names_variable)
        *sizes = with_numbers;
    return text;
}

static void add_condition(verify_sizes *sizes, smf_expression when, const char *variable, int64_t limit) {
    for (const char *text = when; text && *text; text += strspn(text, "&|"))
        text = add_comparison(sizes, text, variable, limit);
}

verify_sizes verify_condition_sizes(const smf_op_plan *op, const char *variable, int64_t limit) {
    verify_sizes sizes = {0};
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++) {
        add_condition(&sizes, route->when, variable, limit);
        for (size_t i = 0; i < route->launch_count; i++)
            add_condition(&sizes, route->launches[i].when, variable, limit);
    }
    return sizes;
}

verify_sizes verify_route_rows(const smf_op_plan *op, const char *variable) {
    verify_sizes rows = verify_condition_sizes(op, variable, op->max_tokens);
    for (size_t i = 0; i < op->route_count; i++) {
        verify_sizes_add(&rows, op->routes[i].min_rows, op->max_tokens);
        verify_sizes_add(&rows, smf_min(op->routes[i].max_rows, op->max_tokens), op->max_tokens);
    }
    return rows;
}

bool verify_leads_variant(const smf_op_plan *op, size_t route) {
    for (size_t earlier = 0; earlier < route; earlier++)
        if (strcmp(op->routes[earlier].variant, op->routes[route].variant) == 0)
            return false;
    return true;
}

size_t verify_cases_shape(verify_cases *cases, const smf_op_desc *desc, bool is_real) {
    for (size_t i = 0; i < cases->shape_count; i++) {
        const verify_shape *known = &cases->shapes[i];
        if (known->desc.n == desc->n && known->desc.k == desc->k && known->desc.heads == desc->heads &&
            known->desc.kv_heads == desc->kv_heads && known->desc.width == desc->width &&
            known->desc.experts == desc->experts && known->desc.top_k == desc->top_k && !known->lender &&
            known->is_real == is_real)
            return i;
    }
    return SMF_APPEND(cases->arena, cases->shapes, cases->shape_count, {*desc, is_real, NULL})
               ? cases->shape_count - 1
               : 0;
}

void verify_cases_add(verify_cases *cases, const verify_case *item) {
    SMF_APPEND(cases->arena, cases->items, cases->count, *item);
}

void verify_cases_leave_out_rows(verify_cases *cases, int64_t rows) {
    smf_strings_add(&cases->left_out, cases->arena, "route boundaries at %lld rows or more", (long long)rows);
}

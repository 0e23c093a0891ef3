// A growing array of any element type.
#ifndef SMF_SIM_SUPPORT_LIST_H
#define SMF_SIM_SUPPORT_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a type
#define SIM_LIST(type)                                                                                       \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count;                                                                                        \
        size_t capacity;                                                                                     \
    }

// Appends a zeroed element and gives its address, or NULL when memory runs out.
#define SIM_APPEND(list) SIM_EXTEND(list, 1)
#define SIM_EXTEND(list, more)                                                                               \
    sim_list_extend((void *)&(list).items, &(list).count, &(list).capacity,                                  \
                    sizeof(__typeof__(*(list).items)), more)

#define SIM_COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))

void *sim_list_extend(void *items_field, size_t *count, size_t *capacity, size_t item_size, size_t more);

#endif

#include "support/list.h"

#include <stdint.h>
#include <string.h>

void *sim_list_extend(void *items_field, size_t *count, size_t *capacity, size_t item_size, size_t more) {
    char *items = NULL;
    memcpy((void *)&items, items_field, sizeof items);
    if (more > SIZE_MAX / 4 / item_size - *count) {
        return NULL;
    }
    if (!items || *count + more > *capacity) {
        size_t wanted = 2 * (*count + more) + 8;
        items = realloc(items, wanted * item_size);
        if (!items) {
            return NULL;
        }
        memcpy(items_field, (const void *)&items, sizeof items);
        *capacity = wanted;
    }
    char *added = items + *count * item_size;
    *count += more;
    return memset(added, 0, more * item_size);
}

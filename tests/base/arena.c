#include "base/arena.h"
#include "support/support.h"

#include <stdio.h>

Test(arena, equal_texts_are_shared_and_no_others) {
    smf_arena arena = {0};
    const char *first = smf_arena_share(&arena, "tokens; m", 6);
    cr_assert_str_eq(first, "tokens");
    cr_assert_eq(smf_arena_share(&arena, "tokens", 6), first);
    /* Far more texts than it remembers, so that many meet in one place. Some start others. */
    for (int i = 50000; i >= 0; i--) {
        char text[16];
        cr_assert_str_eq(smf_arena_share(&arena, text, (size_t)snprintf(text, sizeof text, "%d", i)), text);
    }
    cr_assert_str_eq(first, "tokens");
    smf_arena_release(&arena);
}

#include "base/escape.h"
#include "support/support.h"

Test(shell_word, a_command_that_repeats_a_failure_needs_no_escape_and_names_the_same_file) {
    static const char *const words[] = {"a b'c", "a\033[2J\n::error::'\\7", "\xFF\xC2\x9B ##[x]"};
    smf_arena arena = {0};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        const char *command = test_text("printf %%s %s", smf_shell_word(&arena, words[i]));
        cr_expect(!smf_needs_escaping(command), "%s", command);
        cr_expect_str_eq(run_command("bash %s", scratch_file("script", command)).out, words[i]);
    }
    smf_arena_release(&arena);
}

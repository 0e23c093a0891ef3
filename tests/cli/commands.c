#include "cli/commands.h"

#include <json.h>

const char *output_of(const char *command) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, 0, "%s: exit status %d: %s", command, result.status, result.err);
    return result.out;
}

const char *json_at(const char *output, const char *pointer) {
    json_object *root = json_tokener_parse(output), *value = NULL;
    cr_assert_not_null(root, "not JSON: %s", output);
    const char *text = json_pointer_get(root, pointer, &value) == 0 && value
                           ? test_text("%s", json_object_get_string(value))
                           : "(absent)";
    json_object_put(root);
    return text;
}

void assert_refused(const char *command, int status, const char *message_part) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, status, "%s: exit status %d: %s", command, result.status, result.err);
    ASSERT_CONTAINS(result.err, message_part);
}

void write_small_profile(void) {
    scratch_file("small.yaml",
                 "targets: [sm_89]\ntokens: {max: 8}\nops: [{name: small, gemm: {n: 64, k: 64}}]\n");
}

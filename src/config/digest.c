#include "config/digest.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static uint64_t mix(uint64_t digest, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), digest);
}

uint64_t smf_settings_digest(uint64_t digest, const smf_settings *settings) {
    char text[1024];
    smf_format(text, sizeof text, "%s %d %d %d %" PRId64 " %" PRId64 " %" PRId64 " %d %d %zu", SMF_VERSION,
               (int)settings->dtype.value, settings->bit_exact.value, settings->keep_ptx.value,
               settings->max_tokens.value, settings->context.value, settings->tensor_parallel.value,
               settings->min_driver.value, settings->timings_path.value != NULL,
               settings->typical_rows.value.count);
    digest = mix(digest, text);
    smf_selection_request_format(&settings->require.value, text, sizeof text);
    digest = mix(digest, text);
    for (size_t i = 0; i < settings->typical_rows.value.count; i++) {
        smf_format(text, sizeof text, "%" PRId64, settings->typical_rows.value.items[i]);
        digest = mix(digest, text);
    }
    for (size_t i = 0; i < settings->exclude.value.count; i++)
        digest = mix(digest, settings->exclude.value.items[i]);
    return digest;
}

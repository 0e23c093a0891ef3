#include "config/digest.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

uint64_t smf_text_digest(uint64_t digest, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), digest);
}

uint64_t smf_settings_digest(uint64_t digest, const smf_settings *settings) {
    char text[1024];
    smf_format(text, sizeof text, "%d %d %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %d %d %zu",
               (int)settings->dtype.value, settings->bit_exact.value, settings->keep_ptx.value,
               settings->max_tokens.value, settings->context.value, settings->tensor_parallel.value,
               settings->vocab_multiple.value, settings->min_driver.value,
               settings->timings_path.value != NULL, settings->typical_rows.value.count);
    digest = smf_text_digest(digest, text);
    /* The default adds nothing, so that a profile without the key keeps the digest that engines record. */
    if (settings->kv_cache_dtype.value != SMF_DTYPE_DEFAULT)
        digest = smf_text_digest(digest, smf_dtype_name(settings->kv_cache_dtype.value));
    smf_selection_request_format(&settings->require.value, text, sizeof text);
    digest = smf_text_digest(digest, text);
    for (size_t i = 0; i < settings->typical_rows.value.count; i++) {
        smf_format(text, sizeof text, "%" PRId64, settings->typical_rows.value.items[i]);
        digest = smf_text_digest(digest, text);
    }
    for (size_t i = 0; i < settings->exclude.value.count; i++)
        digest = smf_text_digest(digest, settings->exclude.value.items[i]);
    return digest;
}

uint64_t smf_timings_digest(uint64_t digest, const smf_timings *timings) {
    for (size_t i = 0; i < timings->count; i++) {
        const smf_timing *timing = &timings->items[i];
        digest = smf_text_digest(smf_text_digest(smf_text_digest(digest, timing->device), timing->shape),
                                 timing->variant);
        digest = XXH3_64bits_withSeed(&timing->cc, sizeof timing->cc, digest);
        digest = XXH3_64bits_withSeed(&timing->workload, sizeof timing->workload, digest);
        digest = XXH3_64bits_withSeed(&timing->seconds, sizeof timing->seconds, digest);
    }
    return digest;
}

uint64_t smf_alternative_digest(uint64_t digest, const smf_alternative *alternative) {
    char buffer[1024];
    smf_text text = smf_text_over(buffer, sizeof buffer);
    smf_text_append(&text, "%s %s %d %d %zu", alternative->name, alternative->entry,
                    alternative->shared_bytes, alternative->architecture_specific,
                    alternative->defines.count);
    for (size_t i = 0; i < alternative->target_count; i++)
        smf_text_append(&text, " %d", (int)alternative->targets[i]);
    digest = smf_text_digest(smf_text_digest(digest, buffer), alternative->require);
    for (size_t i = 0; i < alternative->defines.count; i++)
        digest = smf_text_digest(digest, alternative->defines.items[i]);
    return XXH3_64bits_withSeed(&alternative->files_digest, sizeof alternative->files_digest, digest);
}

uint64_t smf_files_digest(const smf_embedded_file *files) {
    uint64_t digest = 0;
    for (const smf_embedded_file *file = files; file->name; file++)
        digest = smf_text_digest(smf_text_digest(digest, file->name), file->text);
    return digest;
}

uint64_t smf_source_digest(const smf_custom_kernel_desc *desc) {
    uint64_t digest = smf_text_digest(0, desc->source_path);
    for (size_t i = 0; i < desc->include_folder_count; i++)
        digest = smf_text_digest(digest, desc->include_folders[i]);
    return digest;
}

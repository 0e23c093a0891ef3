#include "compile/cache.h"

#include "base/file.h"
#include "engine/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

/* Part of every key, so that releases with another layout or compression use other entries. */
#define ENTRY_FORMAT "smforge cache 1"

/* The cubin's frame, the PTX's frame and the log follow. */
typedef struct entry_header {
    uint64_t checksum; /* of all after it, seeded by the key */
    uint64_t cubin_bytes, ptx_bytes;
} entry_header;

smf_status smf_cache_open(const smf_build_options *options, smf_cache *cache, smf_error *error) {
    *cache = (smf_cache){0};
    if (options->no_cache)
        return SMF_OK;
    smf_status status = smf_cache_folder_find(options->cache_folder, &cache->folder, &cache->problem);
    if (status == SMF_ERROR_INPUT)
        return SMF_FAIL(error, status, "%s", cache->problem.message);
    cache->is_on = status == SMF_OK;
    cache->has_problem = status != SMF_OK;
    return SMF_OK;
}

static void note_problem(smf_cache *cache, const smf_error *problem) {
    if (!atomic_exchange(&cache->has_problem, true))
        cache->problem = *problem;
}

void smf_cache_close(smf_cache *cache, const smf_build_options *options) {
    smf_error problem;
    if (cache->has_grown && smf_cache_folder_trim(&cache->folder, &problem) != SMF_OK)
        note_problem(cache, &problem);
    if (cache->has_problem && options->on_warning) {
        smf_error_prefix(&cache->problem, "the compile cache is not kept up to date: ");
        options->on_warning(cache->problem.message, options->user);
    }
}

static void mix(XXH128_hash_t *key, const char *text) {
    XXH128_hash_t pair[] = {*key, XXH3_128bits(text, strlen(text))};
    *key = XXH3_128bits(pair, sizeof pair);
}

/* Mixes in every header whose file name the text mentions, which covers all that it can include. Editing one
 * kernel thus leaves the entries of the others valid. */
static void mix_headers(XXH128_hash_t *key, const char *text, const smf_embedded_file *headers,
                        bool *is_mixed) {
    for (size_t i = 0; headers && headers[i].name; i++) {
        const char *slash = strrchr(headers[i].name, '/');
        if (is_mixed[i] || !strstr(text, slash ? slash + 1 : headers[i].name))
            continue;
        is_mixed[i] = true;
        mix(key, headers[i].name);
        mix(key, headers[i].text);
        mix_headers(key, headers[i].text, headers, is_mixed);
    }
}

static smf_status key_of(const smf_nvrtc *nvrtc, const smf_translation *translation, smf_arena *arena,
                         XXH128_hash_t *key, smf_error *error) {
    size_t header_count = 0;
    while (translation->headers && translation->headers[header_count].name)
        header_count++;
    bool *is_mixed = smf_arena_alloc(arena, header_count, sizeof *is_mixed);
    if (!is_mixed)
        return SMF_FAIL_MEMORY(error);
    *key = (XXH128_hash_t){0};
    mix(key, smf_arena_printf(arena, ENTRY_FORMAT " zstd %u nvrtc %d %s sm_%d %d options %zu",
                              ZSTD_versionNumber(), nvrtc->version, nvrtc->build_id, (int)translation->target,
                              translation->architecture_specific + 2 * translation->family_specific,
                              translation->option_count));
    /* A user's macros can name a header without the text mentioning it. */
    for (size_t i = 0; translation->is_input && i < header_count; i++) {
        is_mixed[i] = true;
        mix(key, translation->headers[i].name);
        mix(key, translation->headers[i].text);
    }
    for (size_t i = 0; i < translation->option_count; i++) {
        mix(key, translation->options[i]);
        mix_headers(key, translation->options[i], translation->headers, is_mixed);
    }
    mix(key, translation->file_name);
    mix(key, translation->source);
    mix_headers(key, translation->source, translation->headers, is_mixed);
    return smf_arena_status(arena, error);
}

static uint64_t checksum_of(const char *entry, size_t size, XXH128_hash_t key) {
    return XXH3_64bits_withSeed(entry + sizeof(uint64_t), size - sizeof(uint64_t), key.low64);
}

static bool parse_entry(const char *entry, size_t size, XXH128_hash_t key, smf_images *images) {
    entry_header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, entry, sizeof header);
    size_t room = size - sizeof header;
    if (header.checksum != checksum_of(entry, size, key) || header.cubin_bytes > room ||
        header.ptx_bytes > room - header.cubin_bytes)
        return false;
    const uint8_t *cubin = (const uint8_t *)entry + sizeof header, *ptx = cubin + header.cubin_bytes;
    images->log = (const char *)ptx + header.ptx_bytes;
    return smf_blob_over((smf_bytes){cubin, header.cubin_bytes}, &images->cubin, NULL) == SMF_OK &&
           smf_blob_over((smf_bytes){ptx, header.ptx_bytes}, &images->ptx, NULL) == SMF_OK;
}

/* An entry that is missing, unreadable or damaged is just a miss. */
static bool load(const char *path, XXH128_hash_t key, smf_arena *arena, smf_images *images) {
    char *bytes = NULL;
    size_t size = 0;
    if (smf_file_read(path, "cache entry", SMF_MAX_ENGINE_BYTES, &bytes, &size, NULL) != SMF_OK)
        return false;
    const char *entry = smf_arena_copy(arena, bytes, size + 1, 1);
    free(bytes);
    if (!entry || !parse_entry(entry, size, key, images))
        return false;
    utimensat(AT_FDCWD, path, NULL, 0); /* trimming goes by this time */
    return true;
}

static smf_status store(const smf_cache *cache, const char *path, XXH128_hash_t key, const smf_images *images,
                        smf_error *error) {
    entry_header header = {.cubin_bytes = images->cubin.stored_size, .ptx_bytes = images->ptx.stored_size};
    size_t log_bytes = strlen(images->log),
           size = sizeof header + header.cubin_bytes + header.ptx_bytes + log_bytes;
    SMF_TRY(smf_folder_create(cache->folder.path, error));
    SMF_SCOPED_ARENA(scratch);
    char *entry = smf_arena_alloc(&scratch, size, 1);
    if (!entry)
        return SMF_FAIL_MEMORY(error);
    char *at = mempcpy(entry, &header, sizeof header);
    at = mempcpy(at, images->cubin.bytes, header.cubin_bytes);
    at = mempcpy(at, images->ptx.bytes, header.ptx_bytes);
    mempcpy(at, images->log, log_bytes);
    header.checksum = checksum_of(entry, size, key);
    memcpy(entry, &header, sizeof header);
    return smf_file_replace(path, entry, size, error);
}

static smf_status compile(smf_nvrtc *nvrtc, const smf_translation *translation, smf_arena *arena,
                          smf_images *images, smf_error *error) {
    SMF_TRY(smf_nvrtc_warm_up(nvrtc, error)); /* still due if an entry has turned out to be damaged */
    smf_compiled compiled = {0};
    smf_status status = smf_nvrtc_compile(nvrtc, translation, &compiled, error);
    if (status == SMF_OK) {
        images->log = smf_arena_strdup(arena, compiled.log);
        status = smf_blob_pack(arena, compiled.cubin, compiled.cubin_bytes, &images->cubin, error);
    }
    if (status == SMF_OK)
        status = smf_blob_pack(arena, compiled.ptx, strlen(compiled.ptx), &images->ptx, error);
    smf_compiled_release(&compiled);
    return status == SMF_OK ? smf_arena_status(arena, error) : status;
}

/* Without a build id, one NVRTC's entries could not be told from another's. */
static bool serves(const smf_cache *cache, const smf_nvrtc *nvrtc) {
    return cache->is_on && nvrtc->build_id[0];
}

static const char *path_of(const smf_cache *cache, XXH128_hash_t key, smf_arena *arena) {
    return smf_arena_printf(arena, "%s/%016" PRIx64 "%016" PRIx64 SMF_CACHE_SUFFIX, cache->folder.path,
                            key.high64, key.low64);
}

bool smf_cache_has(const smf_cache *cache, const smf_nvrtc *nvrtc, const smf_translation *translation,
                   smf_arena *arena) {
    XXH128_hash_t key;
    return serves(cache, nvrtc) && key_of(nvrtc, translation, arena, &key, NULL) == SMF_OK &&
           access(path_of(cache, key, arena), R_OK) == 0;
}

smf_status smf_cache_compile(smf_cache *cache, smf_nvrtc *nvrtc, const smf_translation *translation,
                             smf_arena *arena, smf_images *images, smf_error *error) {
    *images = (smf_images){0};
    if (!serves(cache, nvrtc))
        return compile(nvrtc, translation, arena, images, error);
    XXH128_hash_t key;
    SMF_TRY(key_of(nvrtc, translation, arena, &key, error));
    const char *path = path_of(cache, key, arena);
    images->was_cached = load(path, key, arena, images);
    if (images->was_cached)
        return SMF_OK;
    SMF_TRY(compile(nvrtc, translation, arena, images, error));
    smf_error problem;
    if (store(cache, path, key, images, &problem) == SMF_OK)
        cache->has_grown = true;
    else
        note_problem(cache, &problem);
    return SMF_OK;
}

/* Compressed images: one zstd frame each, which states its content's size. */
#include "engine/format.h"

#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    COMPRESSION_LEVEL = 12
};

smf_status smf_blob_pack(smf_arena *arena, const void *bytes, size_t size, smf_blob *blob, smf_error *error) {
    if (size > SMF_MAX_BLOB_BYTES)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "an image of %zu bytes is past the limit of %d", size,
                        SMF_MAX_BLOB_BYTES);
    size_t capacity = ZSTD_compressBound(size);
    void *frame = malloc(capacity);
    if (!frame)
        return SMF_FAIL_MEMORY(error);
    /* With that much room, only an allocation can fail. */
    size_t stored_size = ZSTD_compress(frame, capacity, bytes, size, COMPRESSION_LEVEL);
    const void *kept = ZSTD_isError(stored_size) ? NULL : smf_arena_copy(arena, frame, stored_size, 1);
    free(frame);
    if (!kept)
        return SMF_FAIL_MEMORY(error);
    *blob = (smf_blob){.bytes = kept, .stored_size = stored_size, .size = size};
    return SMF_OK;
}

smf_status smf_blob_over(smf_bytes frame, smf_blob *blob, smf_error *error) {
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);
    /* The library would also take a skippable frame, and some builds of it take its older formats. */
    if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN ||
        smf_load_le(frame.data, sizeof(uint32_t)) != ZSTD_MAGICNUMBER ||
        ZSTD_findFrameCompressedSize(frame.data, frame.size) != frame.size)
        return SMF_DAMAGED(error, "an image of %zu bytes is not one zstd frame with a size", frame.size);
    if (size > SMF_MAX_BLOB_BYTES)
        return SMF_TOO_LARGE(error, "an image unpacks to %llu bytes, past the limit of %d", size,
                             SMF_MAX_BLOB_BYTES);
    *blob = (smf_blob){.bytes = frame.data, .stored_size = frame.size, .size = (size_t)size};
    return SMF_OK;
}

smf_status smf_blob_unpack(const smf_blob *blob, char **bytes, smf_error *error) {
    *bytes = NULL;
    if (!blob->bytes)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the engine does not hold this image");
    char *unpacked = malloc(blob->size + 1);
    if (!unpacked)
        return SMF_FAIL_MEMORY(error);
    size_t size = ZSTD_decompress(unpacked, blob->size, blob->bytes, blob->stored_size);
    if (size != blob->size) {
        free(unpacked);
        return ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation
                   ? SMF_FAIL_MEMORY(error)
                   : SMF_DAMAGED(error, "an image does not unpack to its %zu bytes", blob->size);
    }
    unpacked[size] = '\0';
    *bytes = unpacked;
    return SMF_OK;
}

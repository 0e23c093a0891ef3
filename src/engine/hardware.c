#include "engine/hardware.h"

#include "engine/format.h"

#include <stdlib.h>
#include <xxhash.h>

static const char *card_that_ran(uint64_t digest) {
    for (const smf_hardware_run *run = smf_hardware_runs; run->card; run++)
        for (size_t i = 0; i < run->count; i++)
            if (run->images[i].digest == digest)
                return run->card;
    return NULL;
}

static smf_status look_up(const smf_blob *blob, smf_image_record *record, smf_error *error) {
    *record = (smf_image_record){0};
    if (!blob->bytes)
        return SMF_OK;
    char *image = NULL;
    SMF_TRY(smf_blob_unpack(blob, &image, error));
    record->digest = XXH3_64bits(image, blob->size);
    record->card = card_that_ran(record->digest);
    free(image);
    return SMF_OK;
}

smf_status smf_hardware_record_of(const smf_kernel *kernel, smf_hardware_record *record, smf_error *error) {
    SMF_TRY(look_up(&kernel->cubin, &record->cubin, error));
    return look_up(&kernel->ptx, &record->ptx, error);
}

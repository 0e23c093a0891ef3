/* One step of layer.yaml for a batch: it writes the new keys and values, attends, and projects the queries.
 * It uses only the public API and no test framework, so that the program under threads/ can use it too. */
#ifndef SMF_TESTS_SERVING_LAYER_H
#define SMF_TESTS_SERVING_LAYER_H

#include <smforge/smforge.h>

enum {
    TOKENS = 64,
    CONTEXT = 4096,
    SEQUENCES = 3,
    HEAD_DIM = 64,
    WIDTH = 2 * HEAD_DIM,
    COLUMNS = 256,
    PAGE_SIZE = 16,
    PAGE_BYTES = PAGE_SIZE * HEAD_DIM * 2,
    TABLE_STRIDE = CONTEXT / PAGE_SIZE,
    PAGES = SEQUENCES * TABLE_STRIDE,
};

/* Sequences with no keys are absent, and come last. */
typedef struct batch {
    int32_t tokens[SEQUENCES], keys[SEQUENCES];
} batch;

/* Rows past the batch's are zero. */
typedef struct results {
    float attended[TOKENS][WIDTH], projected[TOKENS][COLUMNS];
} results;

typedef struct layer {
    const smf_context *context;
    struct tensors *tensors;
    void *workspace, *stream;
    size_t workspace_bytes;
    /* The caller may replace these before layer_load. Sequence i takes pages from first_pages[i] on. */
    char *k_cache, *v_cache;
    int64_t pages;
    int32_t first_pages[SEQUENCES];
} layer;

smf_status layer_open(const smf_context *context, layer *opened, smf_error *error);
void layer_close(layer *opened);

/* Uploads the batch's lengths, its tables and the keys and values before its new tokens. */
smf_status layer_load(const layer *on, const batch *work, smf_error *error);
/* With the batch's own sizes, or if it is NULL with the largest, as a graph must. */
smf_status layer_launch(const layer *on, const batch *work, smf_error *error);
smf_status layer_read(const layer *on, const batch *work, results *got, smf_error *error);
/* All three. */
smf_status layer_run(const layer *on, const batch *work, results *got, smf_error *error);

/* The same bits, and numbers: what nothing wrote is zero on the host and NaN on the simulator. */
bool results_agree(const results *a, const results *b);

#endif

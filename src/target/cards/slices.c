#include "target/cards/slices.h"

enum {
    MAX_SLICES = 6
};

/* The SM counts are those of `nvidia-smi mig -lgip`. */
static const smf_slice layouts[SMF_MIG_LAYOUT_COUNT][MAX_SLICES + 1] = {
    [SMF_MIG_A100] = {{1, 1, 14}, {1, 2, 14}, {2, 2, 28}, {3, 4, 42}, {4, 4, 56}, {7, 8, 98}},
    [SMF_MIG_A30] = {{1, 2, 14}, {2, 4, 28}, {4, 8, 56}},
    [SMF_MIG_H100] = {{1, 1, 16}, {1, 2, 26}, {2, 2, 32}, {3, 4, 60}, {4, 4, 64}, {7, 8, 132}},
    [SMF_MIG_H100_PCIE] = {{1, 1, 14}, {1, 2, 14}, {2, 2, 30}, {3, 4, 46}, {4, 4, 62}, {7, 8, 114}},
    [SMF_MIG_B200] = {{1, 1, 18}, {1, 2, 30}, {2, 2, 36}, {3, 4, 70}, {4, 4, 72}, {7, 8, 148}},
    [SMF_MIG_GB200] = {{1, 1, 18}, {1, 2, 32}, {2, 2, 38}, {3, 4, 0}, {4, 4, 0}, {7, 8, 152}},
    [SMF_MIG_RTX_PRO_6000] = {{1, 2, 46}, {2, 4, 94}, {4, 8, 188}},
    [SMF_MIG_SEVENTHS] = {{1, 1, 0}, {1, 2, 0}, {2, 2, 0}, {3, 4, 0}, {4, 4, 0}, {7, 8, 0}},
    [SMF_MIG_HALVES] = {{1, 4, 0}, {2, 8, 0}},
};

const smf_slice *smf_slices_of(smf_mig_layout layout) {
    return layouts[layout];
}

int smf_slice_sm_count(smf_mig_layout layout, const smf_slice *slice, int card_sm_count) {
    if (slice->sm_count)
        return slice->sm_count;
    const smf_slice *whole = layouts[layout];
    while (whole[1].units)
        whole++;
    return card_sm_count * slice->units / whole->units / 2 * 2;
}

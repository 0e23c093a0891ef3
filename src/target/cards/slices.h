/* The MIG slices that each kind of card offers. */
#ifndef SMF_TARGET_CARDS_SLICES_H
#define SMF_TARGET_CARDS_SLICES_H

#include <smforge/status.h>

typedef enum smf_mig_layout {
    SMF_MIG_NONE,
    SMF_MIG_A100,
    SMF_MIG_A30,
    SMF_MIG_H100,
    SMF_MIG_H100_PCIE,
    SMF_MIG_B200,
    SMF_MIG_GB200,
    SMF_MIG_RTX_PRO_6000,
    SMF_MIG_SEVENTHS,
    SMF_MIG_HALVES,
    SMF_MIG_LAYOUT_COUNT
} smf_mig_layout;

typedef struct smf_slice {
    int units;    /* the 3 of 3g.40gb */
    int eighths;  /* of the card's memory, L2 cache and bandwidth */
    int sm_count; /* 0 if no listing is known */
} smf_slice;

/* From the smallest to the whole card, and ended by one without units. */
const smf_slice *smf_slices_of(smf_mig_layout layout);
/* The listed count, else the slice's share of the card's SMs, in whole pairs. */
int smf_slice_sm_count(smf_mig_layout layout, const smf_slice *slice, int card_sm_count);

#endif

/* The card that a name stands for: a product, a MIG slice of one, or a vGPU on one. */
#ifndef SMF_TARGET_CARDS_CARD_H
#define SMF_TARGET_CARDS_CARD_H

#include "target/cards/match.h"

#include <smforge/device.h>

typedef enum smf_card_result {
    SMF_CARD_FOUND,
    SMF_CARD_UNKNOWN,
    SMF_CARD_UNCLEAR, /* cards of several compute capabilities have that name, or the card no such slice */
} smf_card_result;

enum {
    SMF_CARD_REMARK_BYTES = 320
};

typedef struct smf_card {
    const smf_product *product;
    char name[96];
    int sm_count;
    uint64_t memory_bytes;
    int eighths; /* of the product's L2 cache and bandwidth */
    bool has_added_family;
    /* What was assumed, or empty. For an unclear name, what to write instead. */
    char remark[SMF_CARD_REMARK_BYTES];
} smf_card;

smf_card_result smf_card_find(const char *name, smf_card_hint hint, smf_card *card);
/* The card behind a probed or saved device. False if no product of its compute capability has its name. */
bool smf_card_of_device(const smf_device_properties *device, smf_card *card);
/* The 16-bit FLOPs of one SM's tensor cores in one clock: the named product's, else the architecture's. */
int smf_device_mma_flops(const smf_device_properties *device);
/* The same for the whole card, in one second. */
int64_t smf_device_tensor_flops(const smf_device_properties *device);
/* What a lone server GPU of this kind reports. */
smf_device_properties smf_card_properties(const smf_card *card);
/* The key that an unknown name is a slip for, or NULL. It is never a card with another number, since 3060 and
 * 4060 differ in their compute capability. */
const char *smf_card_suggestion(const char *name);

#endif

/* NVIDIA's products, one row each. */
#ifndef SMF_TARGET_CARDS_PRODUCTS_H
#define SMF_TARGET_CARDS_PRODUCTS_H

#include "target/cards/slices.h"

enum {
    SMF_MAX_PRODUCTS = 384
};

typedef enum smf_product_trait {
    SMF_PRODUCT_DATA_CENTRE = 1 << 0, /* NVIDIA's cuda-compat packages serve it */
    SMF_PRODUCT_INTEGRATED = 1 << 1,
    SMF_PRODUCT_ESTIMATED = 1 << 2, /* some figure is a relative's, or no report confirms it */
} smf_product_trait;

typedef struct smf_product {
    const char *key;  /* as `smforge targets` lists it */
    const char *name; /* as the driver reports it; several products may share one */
    int cc, sm_count, clock_mhz;
    uint64_t memory_bytes;
    int l2_kib, bus_bits, memory_mhz;
    int mma_flops;   /* of one SM in one clock: dense, 16-bit, with f32 sums; 0 without tensor cores */
    unsigned traits; /* smf_product_trait bits */
    smf_mig_layout mig;
    const char *words;        /* NULL, or what else describes it: a form factor, its code in vGPU profiles */
    int megabytes_per_second; /* only where the driver misreports the bus or its clock */
} smf_product;

extern const smf_product smf_products[];
extern const size_t smf_product_count;

#endif

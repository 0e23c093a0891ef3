/* The limits on what the builder reads. Each is far above anything real; docs/limits.md lists them. */
#ifndef SMF_CONFIG_LIMITS_H
#define SMF_CONFIG_LIMITS_H

#include "ops/kind.h" /* for the limits on widths and heads */

enum {
    SMF_LIMIT_YAML_BYTES = 1 << 20,
    SMF_LIMIT_JSON_BYTES = 8 << 20,
    SMF_LIMIT_DEPTH = 32,
    SMF_LIMIT_VALUES = 200000, /* in one document, with aliases expanded */
    SMF_LIMIT_YAML_KEYS = 256, /* in one mapping */
    SMF_LIMIT_ANCHORS = 256,

    SMF_LIMIT_NAME_BYTES = 127,
    SMF_LIMIT_LIST_ITEMS = 256, /* targets, exclude, require and tokens.opt */
    SMF_LIMIT_PROBE_DEVICES = 1024,
    SMF_LIMIT_INVENTORY_BYTES = 8 << 20,
    SMF_LIMIT_INVENTORY_LINE_BYTES = 16 << 10,
    SMF_LIMIT_INVENTORY_COLUMNS = 512,
    SMF_LIMIT_INVENTORY_DEVICES = 4096, /* distinct pairs of a card and a driver */
    SMF_LIMIT_OPS = 1024,
    SMF_LIMIT_TOKENS = 1 << 20,
    SMF_LIMIT_CONTEXT = 1 << 24,
    SMF_LIMIT_VOCAB_MULTIPLE = 1 << 16,
    SMF_LIMIT_LAYERS = 1 << 16,
    SMF_LIMIT_EXPERTS = 1024,

    /* These limits apply to a checkpoint's quantisation settings. */
    SMF_LIMIT_GEMM_FORMATS = 32, /* among the layers of one of a model's GEMMs */
    SMF_LIMIT_MODULE_NAME_BYTES = 255,
    SMF_LIMIT_REGEX_STEPS = 1 << 20,    /* of one expression on one name */
    SMF_LIMIT_MATCHING_STEPS = 1 << 30, /* of all lists on all modules; a byte of memory counts as one */

    /* These limits apply to all of the user's kernels together. */
    SMF_LIMIT_ALTERNATIVES = 1024,
    SMF_LIMIT_SOURCE_BYTES = 64 << 20, /* defines included */
    SMF_LIMIT_SOURCE_LOOKUPS = 100000, /* places tried for a file or folder */
    SMF_LIMIT_KERNEL_TARGETS = 1024,   /* entries in their lists of targets */

    SMF_LIMIT_SOURCE_FILE_BYTES = 8 << 20,
    SMF_LIMIT_SOURCE_FILES = 1024,    /* of one alternative */
    SMF_LIMIT_KERNEL_CONDITIONS = 32, /* items of a kernel's require or targets */
    SMF_LIMIT_DEFINE_BYTES = 4096,
    SMF_LIMIT_SHARED_BYTES = 1 << 24,
};

#endif

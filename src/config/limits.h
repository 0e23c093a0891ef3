/* The limits on what the builder reads. Each is far above anything real; docs/profiles.md lists them. */
#ifndef SMF_CONFIG_LIMITS_H
#define SMF_CONFIG_LIMITS_H

enum {
    SMF_LIMIT_YAML_BYTES = 1 << 20,
    SMF_LIMIT_JSON_BYTES = 8 << 20,
    SMF_LIMIT_DEPTH = 32,
    SMF_LIMIT_VALUES = 200000, /* in one document, with aliases expanded */
    SMF_LIMIT_YAML_KEYS = 256, /* in one mapping */
    SMF_LIMIT_ANCHORS = 256,

    SMF_LIMIT_NAME_BYTES = 127,
    SMF_LIMIT_LIST_ITEMS = 256, /* targets, exclude, require and tokens.opt */
    SMF_LIMIT_OPS = 1024,
    SMF_LIMIT_TOKENS = 1 << 20,
    SMF_LIMIT_CONTEXT = 1 << 24,
    SMF_LIMIT_WIDTH = 1 << 24, /* n and k */
    SMF_LIMIT_HEADS = 1024,    /* and tensor_parallel */
    SMF_LIMIT_HEAD_DIM = 1024,
    SMF_LIMIT_LAYERS = 1 << 16,
};

#endif

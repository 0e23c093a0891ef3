/* What one cell of an inventory holds. Text that these calls make lives in the arena. */
#ifndef SMF_CONFIG_INVENTORY_CELLS_H
#define SMF_CONFIG_INVENTORY_CELLS_H

#include "base/arena.h"

typedef enum smf_column {
    SMF_COLUMN_CARD,
    SMF_COLUMN_DRIVER,
    SMF_COLUMN_SOME_DRIVER, /* "OFED driver" or "Target driver": maybe not the card's, or not the installed
                               one */
    SMF_COLUMN_CUDA,
    SMF_COLUMN_CC,
    SMF_COLUMN_MEMORY,
    SMF_COLUMN_FIGURE,    /* a price, a host or the like, which may look like a driver's number or a card */
    SMF_COLUMN_SOME_CARD, /* "Display GPU", but also "GPU vendor" and "Network card" */
    SMF_COLUMN_UNKNOWN,
} smf_column;

typedef struct smf_heading {
    smf_column column;
    int rank;         /* among the headings for that column, the lowest is the surest */
    bool is_numbered; /* "GPU 2" or "Second GPU" */
} smf_heading;

smf_heading smf_cell_heading(const char *cell, smf_arena *arena);
/* The same, for a heading that may have a number or an ordinal. */
smf_heading smf_cell_numbered_heading(const char *cell, smf_arena *arena);
/* Whether a heading for cards says so, as "GPU" does and "Name" does not. */
bool smf_heading_is_explicit(smf_heading heading);

/* Empty, or what tools print for nothing: [N/A], <none> or dashes. */
bool smf_cell_is_blank(const char *cell);
/* What nvidia-smi, or the shell that runs it, prints in place of a machine's cards. */
bool smf_cell_is_failure(const char *cell);
/* Whether it has a number and one of NVIDIA's brands, as a card that smforge does not know may. */
bool smf_cell_is_branded(const char *cell);
/* Where a # comment starts, or NULL. */
const char *smf_cell_comment(const char *cell);

typedef struct smf_card_cell {
    const char *name;   /* without the host, label key, count or UUID that a tool printed around it */
    const char *driver; /* what followed an @, or NULL */
    bool is_card;       /* else the name is the cell as it stands: a target, a path, or a mistake */
} smf_card_cell;

smf_card_cell smf_cell_card(const char *cell, smf_arena *arena);
/* Whether a known card of that name has this compute capability. */
bool smf_cell_has_cc(const smf_card_cell *cell, int cc);

/* From least to most likely. */
typedef enum smf_driver_likeness {
    SMF_NO_DRIVER,
    SMF_LIKE_CUDA_VERSION, /* a known one, such as 12.4, which might be anything else */
    SMF_LIKE_RELEASE,      /* 550 */
    SMF_LIKE_TWO_NUMBERS,  /* 550.120 */
    SMF_LIKE_THREE_NUMBERS /* 580.95.05 */
} smf_driver_likeness;

/* A version with points for its decimal commas, and without a label such as "v" or "CUDA". */
const char *smf_cell_version(const char *cell, smf_arena *arena);
smf_driver_likeness smf_version_likeness(const char *version);
/* 86 for 8.6, 8,6 or sm_86, and 0 for anything else. With is_sure, also for 86, and 90 for 9. */
int smf_cell_cc(const char *cell, bool is_sure);
/* Reads "81559 MiB", "80 GB" and either without its unit; 0 for anything else. */
uint64_t smf_cell_memory_bytes(const char *cell);

#endif

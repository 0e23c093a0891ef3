/* Finding the cards in a row of an inventory, by the header or else by their looks. */
#ifndef SMF_CONFIG_INVENTORY_COLUMNS_H
#define SMF_CONFIG_INVENTORY_COLUMNS_H

#include "config/inventory/cells.h"
#include "config/inventory/sheet.h"
#include "config/limits.h"
#include "target/cards/card.h"

/* A zeroed one stands for no header. */
typedef struct smf_columns {
    smf_heading items[SMF_LIMIT_INVENTORY_COLUMNS];
    size_t count;
} smf_columns;

/* Replaces the header if the row is one. Concatenated outputs each bring their own. */
bool smf_columns_read(smf_columns *header, const smf_row *row);
bool smf_row_has_card(const smf_row *row);
smf_column smf_column_at(const smf_columns *header, size_t index);

/* Text lives as long as the row. */
typedef struct smf_listing {
    smf_card_cell card; /* its driver may come from another cell */
    smf_card_hint hint;
} smf_listing;

typedef struct smf_listings {
    smf_listing *items; /* in the row's arena */
    size_t count;
    bool has_details; /* the row or its header has cells besides the card's */
} smf_listings;

smf_status smf_row_listings(const smf_columns *header, const smf_row *row, smf_listings *listings,
                            smf_error *error);

/* Finds the row's driver, or NULL if it has none, and refuses to choose between two. */
smf_status smf_row_driver(const smf_columns *header, const smf_row *row, const smf_listing *listing,
                          const char **driver, smf_error *error);

#endif

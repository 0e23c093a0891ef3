/* Finding the driver in a row of an inventory. */
#ifndef SMF_CONFIG_INVENTORY_DRIVER_H
#define SMF_CONFIG_INVENTORY_DRIVER_H

#include "config/inventory/columns.h"

/* Gives NULL if the row has none, and refuses to choose between two. */
smf_status smf_row_driver(const smf_columns *header, const smf_row *row, const smf_listing *listing,
                          const char **driver, smf_error *error);

#endif

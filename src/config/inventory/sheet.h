/* Text in rows and columns: CSV with any of the usual separators, or columns lined up with spaces. */
#ifndef SMF_CONFIG_INVENTORY_SHEET_H
#define SMF_CONFIG_INVENTORY_SHEET_H

#include "config/document/document.h"

/* It lives until its handler returns. */
typedef struct smf_row {
    smf_strings cells; /* without the spaces around them, or empty ones at the end; never none */
    bool is_padded;    /* it had empty cells at the end */
    smf_location at;
    smf_arena *arena; /* for the handler's own use */
} smf_row;

typedef smf_status (*smf_row_handler)(const smf_row *row, void *user, smf_error *error);

typedef struct smf_sheet {
    const char *path, *text;
    char separator; /* a space stands for two or more */
    int max_lines;  /* 0 for all */
} smf_sheet;

/* Lines that start with # are comments, unless the first column is headed # and numbers the rows. */
smf_status smf_sheet_read(const smf_sheet *sheet, smf_row_handler handle, void *user, smf_error *error);

#endif

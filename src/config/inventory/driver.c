/* Finding the driver in a row of an inventory. */
#include "config/inventory/columns.h"

#include "target/cuda_version.h"

#include <string.h>

static bool has_column(const smf_columns *header, smf_column column) {
    for (size_t i = 0; i < header->count; i++)
        if (header->items[i].column == column)
            return true;
    return false;
}

static bool agree(const char *a, const char *b) {
    int versions[2] = {0};
    return strcmp(a, b) == 0 ||
           (smf_cuda_version_parse(a, &versions[0], NULL) == SMF_OK &&
            smf_cuda_version_parse(b, &versions[1], NULL) == SMF_OK && versions[0] == versions[1]);
}

static smf_status take(const char *version, const char **driver, smf_error *error) {
    if (*driver && !agree(*driver, version))
        return SMF_FAIL(
            error, SMF_ERROR_INPUT,
            "both %s and %s may be the driver; head only the installed one's column with Driver, and "
            "the card's with GPU",
            smf_shown(*driver).text, smf_shown(version).text);
    *driver = *driver ? *driver : version;
    return SMF_OK;
}

static smf_status take_column(const smf_columns *header, const smf_row *row, smf_column column,
                              const char **driver, smf_error *error) {
    for (size_t i = 0; i < row->cells.count; i++)
        if (smf_column_at(header, i) == column && !smf_cell_is_blank(row->cells.items[i]))
            SMF_TRY(take(smf_cell_version(row->cells.items[i], row->arena), driver, error));
    return SMF_OK;
}

/* Takes the cells that can only be a driver's number, and any version under a heading that mentions a driver.
 */
static smf_status take_evident(const smf_columns *header, const smf_row *row, const char **driver,
                               smf_error *error) {
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *version = smf_cell_version(row->cells.items[i], row->arena);
        smf_column column = smf_column_at(header, i);
        smf_driver_likeness least =
            column == SMF_COLUMN_SOME_DRIVER ? SMF_LIKE_CUDA_VERSION : SMF_LIKE_TWO_NUMBERS;
        bool is_open = column == SMF_COLUMN_SOME_DRIVER || column > SMF_COLUMN_FIGURE;
        if (is_open && smf_version_likeness(version) >= least)
            SMF_TRY(take(version, driver, error));
    }
    return SMF_OK;
}

/* In "Debian, 12.5" the version is that of the word before it. */
static bool follows_other_word(const smf_row *row, size_t index, const smf_listing *listing) {
    const char *before = index > 0 ? row->cells.items[index - 1] : "0";
    return !strchr("0123456789", before[0]) && !smf_cell_is_blank(before) &&
           !strstr(before, listing->card.name);
}

/* 535 and 12.4 may be anything. One is taken only if no heading and no word says that it is something else.
 */
static smf_status take_short(const smf_columns *header, const smf_row *row, const smf_listing *listing,
                             smf_driver_likeness likeness, const char **driver, smf_error *error) {
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *cell = row->cells.items[i], *version = smf_cell_version(cell, row->arena);
        int cc = smf_cell_cc(cell, false);
        if (smf_column_at(header, i) <= SMF_COLUMN_FIGURE || smf_version_likeness(version) != likeness ||
            (cc && (cc == listing->hint.cc || smf_cell_has_cc(&listing->card, cc))))
            continue;
        bool is_doubtful =
            header->count || (likeness == SMF_LIKE_CUDA_VERSION && follows_other_word(row, i, listing));
        if (is_doubtful && !strcasestr(cell, "cuda"))
            return SMF_FAIL(
                error, SMF_ERROR_INPUT,
                "%s may be the driver; if so, head its column with Driver, and if not, add a column "
                "with that heading, which may be empty",
                version);
        SMF_TRY(take(version, driver, error));
    }
    return SMF_OK;
}

smf_status smf_row_driver(const smf_columns *header, const smf_row *row, const smf_listing *listing,
                          const char **driver, smf_error *error) {
    *driver = NULL;
    if (has_column(header, SMF_COLUMN_DRIVER)) {
        SMF_TRY(take_column(header, row, SMF_COLUMN_DRIVER, driver, error));
        return *driver ? SMF_OK : take_column(header, row, SMF_COLUMN_CUDA, driver, error);
    }
    SMF_TRY(take_evident(header, row, driver, error));
    SMF_TRY(take_column(header, row, SMF_COLUMN_CUDA, driver, error));
    if (!*driver)
        SMF_TRY(take_short(header, row, listing, SMF_LIKE_RELEASE, driver, error));
    return *driver ? SMF_OK : take_short(header, row, listing, SMF_LIKE_CUDA_VERSION, driver, error);
}

/* A fleet from a file: nvidia-smi's output, a spreadsheet, or a list of names. */
#include "base/text.h"
#include "config/document/source.h"
#include "config/fleet.h"
#include "config/inventory/columns.h"
#include "config/limits.h"
#include "target/cuda_version.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    SURVEYED_LINES = 200,
    SURVEYED_CELLS = 2048,
    REMEMBERED_ROWS = 1024,
    OLDEST_CC = 30, /* a lower one in a title is the version of the sheet */
};

/* What the first lines look like with one separator. */
typedef struct survey {
    size_t cells, understood;
    int header_line; /* of the first header, or 0 */
} survey;

static smf_status survey_row(const smf_row *row, void *user, smf_error *error) {
    survey *found = user;
    if (found->cells > SURVEYED_CELLS)
        return SMF_OK;
    found->cells += row->cells.count;
    smf_columns header = {0};
    bool is_header = smf_columns_read(&header, row);
    if (is_header && !found->header_line)
        found->header_line = row->at.line;
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *cell = row->cells.items[i], *comment = smf_cell_comment(cell);
        cell = comment ? smf_arena_printf(row->arena, "%.*s", (int)(comment - cell), cell) : cell;
        found->understood += (i < header.count && header.items[i].column != SMF_COLUMN_UNKNOWN) ||
                             smf_cell_card(cell, row->arena).is_card || smf_cell_cc(cell, false) ||
                             smf_version_likeness(smf_cell_version(cell, row->arena)) > SMF_LIKE_RELEASE;
        if (comment)
            break;
    }
    return smf_arena_status(row->arena, error);
}

/* Takes the separator with which the most cells make sense. The comma comes late, since it is also a decimal
 * mark. */
static smf_status choose_separator(smf_sheet *sheet, survey *best, smf_error *error) {
    for (const char *separator = "\t;,| "; *separator; separator++) {
        smf_sheet trial = {sheet->path, sheet->text, *separator, SURVEYED_LINES};
        survey found = {0};
        smf_error problem;
        if (smf_sheet_read(&trial, survey_row, &found, &problem) == SMF_ERROR_MEMORY)
            return SMF_FAIL_MEMORY(error);
        if (!sheet->separator || found.understood > best->understood) {
            sheet->separator = *separator;
            *best = found;
        }
    }
    return SMF_OK;
}

typedef struct inventory {
    smf_fleet *fleet;
    const char *path, *driver;
    int header_line;
    smf_columns header;
    uint64_t header_digest;
    uint64_t
        seen[REMEMBERED_ROWS]; /* digests of rows, with their header's: nvidia-smi repeats one for each GPU */
    size_t rows, cards;
    char last_card[96]; /* `nvidia-smi -L` lists MIG slices below their card, without its name */
} inventory;

/* Whether a card that smforge does not know may be in it, whichever separator the row has. */
static bool has_card_details(const smf_row *row) {
    static const char gaps[] = " \t,;|@";
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *cell = row->cells.items[i];
        if (smf_cell_cc(cell, false) >= OLDEST_CC || strstr(cell, "(UUID") ||
            smf_version_likeness(smf_cell_version(cell, row->arena)) != SMF_NO_DRIVER)
            return true;
        for (size_t length; *(cell += strspn(cell, gaps)); cell += length) {
            length = strcspn(cell, gaps);
            if (smf_version_likeness(smf_arena_printf(row->arena, "%.*s", (int)length, cell)) >
                SMF_LIKE_RELEASE)
                return true;
        }
    }
    return false;
}

/* A title above the header, or a first row in words that are no known headings. */
static bool is_preamble(const inventory *in, const smf_row *row) {
    size_t words = 0, numbers = 0;
    for (size_t i = 0; i < row->cells.count; i++) {
        words += !smf_cell_is_blank(row->cells.items[i]);
        numbers += strpbrk(row->cells.items[i], "0123456789") != NULL;
    }
    bool is_separator_hint = in->rows == 0 && strncmp(row->cells.items[0], "sep=", 4) == 0;
    bool is_foreign_header = in->cards == 0 && !in->header_line && words > 1 && numbers == 0;
    return is_separator_hint || ((row->at.line < in->header_line || is_foreign_header) && in->cards == 0 &&
                                 !smf_row_has_card(row) && !has_card_details(row));
}

static const char *resolve_name(inventory *in, const smf_card_cell *card, smf_arena *arena) {
    const char *name = card->name, *slash = strrchr(in->path, '/');
    if (card->is_card)
        smf_format(in->last_card, sizeof in->last_card, "%s", name);
    else if (strncmp(name, "MIG ", 4) == 0 && in->last_card[0])
        return smf_arena_printf(arena, "%s MIG %.*s", in->last_card, (int)strcspn(name + 4, " "), name + 4);
    else if (smf_is_probe_path(name) && name[0] != '/' && slash)
        return smf_arena_printf(arena, "%.*s%s", (int)(slash + 1 - in->path), in->path, name);
    return name;
}

static smf_status add_listings(inventory *in, const smf_row *row, smf_error *error) {
    smf_listings listings;
    SMF_TRY(smf_row_listings(&in->header, row, &listings, error));
    const char *first = row->cells.items[0];
    if (listings.count == 0 && row->cells.count == 1 && !row->is_padded && strchr(first, ' ') &&
        !smf_cell_is_blank(first) && !smf_cell_comment(first))
        return SMF_FAIL(
            error, SMF_ERROR_INPUT,
            "'%s' is no row of the table, and may be a machine's error; if it is a remark, start it with #",
            smf_shown(first).text);
    for (const smf_listing *listing = listings.items; listing < listings.items + listings.count; listing++) {
        smf_fleet_entry entry = {.name = resolve_name(in, &listing->card, row->arena),
                                 .driver = listing->card.driver,
                                 .default_driver = in->driver,
                                 .hint = listing->hint,
                                 .expects_driver = listings.has_details,
                                 .skips_repeats = true};
        SMF_TRY(smf_arena_status(row->arena, error));
        in->cards++;
        SMF_TRY(smf_fleet_add_entry(in->fleet, &entry, error));
    }
    return SMF_OK;
}

static smf_status refuse_failure(const smf_row *row, smf_error *error) {
    for (size_t i = 0; i < row->cells.count; i++)
        if (smf_cell_is_failure(row->cells.items[i]) && !smf_row_has_card(row))
            return SMF_FAIL_AT(
                error, row->at,
                "a machine gave an error in place of its cards: '%s'; repair it and list its cards "
                "again, or remove the line",
                smf_shown(row->cells.items[i]).text);
    return SMF_OK;
}

static uint64_t digest_of(const smf_row *row, uint64_t digest) {
    for (size_t i = 0; i < row->cells.count; i++)
        digest = XXH3_64bits_withSeed(row->cells.items[i], strlen(row->cells.items[i]), digest);
    return digest;
}

static smf_status read_row(const smf_row *row, void *user, smf_error *error) {
    inventory *in = user;
    uint64_t digest = digest_of(row, in->header_digest), *seen = &in->seen[digest % REMEMBERED_ROWS];
    /* A line of `nvidia-smi -L` also says whose slices follow. */
    if (*seen == digest && !strstr(row->cells.items[0], "UUID"))
        return SMF_OK;
    SMF_TRY(refuse_failure(row, error));
    smf_status status = SMF_OK;
    if (smf_columns_read(&in->header, row)) {
        in->header_digest = digest_of(row, 0);
    } else if (!is_preamble(in, row)) {
        status = smf_locate(row->at, add_listings(in, row, error), error);
        *seen = digest;
    }
    in->rows++;
    return row->arena->failed ? SMF_FAIL_MEMORY(error) : status;
}

static smf_status read_inventory(inventory *in, const char *text, smf_error *error) {
    if (text[strspn(text, " \t\r\n")] == '{')
        return SMF_FAIL(
            error, SMF_ERROR_INPUT,
            "%s is JSON, not a table of cards; if it is a saved probe, name it as a device (--device)",
            in->path);
    smf_sheet sheet = {.path = in->path, .text = text};
    survey found = {0};
    SMF_TRY(choose_separator(&sheet, &found, error));
    in->header_line = found.header_line;
    SMF_TRY(smf_sheet_read(&sheet, read_row, in, error));
    if (in->cards == 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "%s lists no card; write one on each line, or save the output of `nvidia-smi "
                        "--query-gpu=name,compute_cap,driver_version --format=csv`",
                        in->path);
    return SMF_OK;
}

smf_status smf_fleet_add_file(smf_fleet *fleet, const char *path, const char *driver_version,
                              smf_error *error) {
    if (!fleet || !path)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_fleet_add_file needs a fleet and a path, not NULL");
    int driver = 0;
    if (driver_version)
        SMF_TRY(smf_cuda_version_parse(driver_version, &driver, error));
    char *text = NULL;
    SMF_TRY(
        smf_source_read((smf_source){.name = path}, "fleet file", SMF_LIMIT_INVENTORY_BYTES, &text, error));
    size_t count = smf_fleet_count(fleet);
    smf_status status =
        read_inventory(&(inventory){.fleet = fleet, .path = path, .driver = driver_version}, text, error);
    free(text);
    if (status != SMF_OK)
        smf_fleet_truncate(fleet, count);
    return status;
}

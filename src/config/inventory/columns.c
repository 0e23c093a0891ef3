#include "config/inventory/columns.h"

#include "base/text.h"
#include "target/architecture.h"

#include <string.h>

enum {
    FIRST_CUDA_VERSION = 100 /* read as a compute capability; anything lower can only be one */
};

static smf_driver_likeness likeness_of(const smf_row *row, size_t index) {
    return smf_version_likeness(smf_cell_version(row->cells.items[index], row->arena));
}

bool smf_row_has_card(const smf_row *row) {
    for (size_t i = 0; i < row->cells.count; i++)
        if (smf_cell_card(row->cells.items[i], row->arena).is_card)
            return true;
    return false;
}

static smf_column column_at(const smf_columns *header, size_t index) {
    return index < header->count ? header->items[index].column : SMF_COLUMN_UNKNOWN;
}

bool smf_columns_read(smf_columns *header, const smf_row *row) {
    for (size_t i = 0; i < row->cells.count; i++)
        if (likeness_of(row, i) != SMF_NO_DRIVER)
            return false;
    smf_columns read = {.count = row->cells.count};
    size_t known = 0;
    bool heads_cards = false, is_in_place = false, has_number = false;
    for (size_t i = 0; i < read.count; i++) {
        read.items[i] = smf_cell_heading(row->cells.items[i], row->arena);
        smf_column column = read.items[i].column;
        known += column < SMF_COLUMN_FIGURE;
        has_number |= strpbrk(row->cells.items[i], "0123456789") != NULL;
        heads_cards |= column == SMF_COLUMN_CARD;
        is_in_place |= column == SMF_COLUMN_CARD && column_at(header, i) == SMF_COLUMN_CARD;
    }
    is_in_place |= header->count == 0 && !has_number;
    /* "GPU" under Type is no new header, so a misspelt card beside it is not passed over. */
    if (!heads_cards || (known < 2 && !is_in_place) || smf_row_has_card(row))
        return false;
    *header = read;
    return true;
}

static bool is_count(const char *cell) {
    return *cell && strlen(cell) < 4 && !cell[strspn(cell, "0123456789")];
}

/* The cell under the surest heading for a column, or NULL. A blank driver yields to the CUDA version, and a
 * number under GPU is an index or a count. */
static const char *cell_under(const smf_columns *header, const smf_row *row, smf_column column) {
    const char *found = NULL;
    int rank = INT32_MAX;
    for (size_t i = 0; i < header->count; i++) {
        const char *cell = i < row->cells.count ? row->cells.items[i] : "";
        bool yields = column == SMF_COLUMN_CARD ? is_count(cell) : smf_cell_is_blank(cell);
        if (header->items[i].column == column && header->items[i].rank < rank && !yields) {
            found = cell;
            rank = header->items[i].rank;
        }
    }
    return found;
}

static bool has_column(const smf_columns *header, smf_column column) {
    for (size_t i = 0; i < header->count; i++)
        if (header->items[i].column == column)
            return true;
    return false;
}

static bool is_cc_of(const smf_card_cell *cell, int cc) {
    smf_card card;
    cc = smf_architecture_renumbered(cc);
    return smf_card_find(cell->name, (smf_card_hint){.cc = cc}, &card) == SMF_CARD_FOUND &&
           card.product->cc == cc;
}

/* Takes the likeliest of the cells that no heading explains. */
static smf_status infer_driver(const smf_columns *header, const smf_row *row, smf_listing *listing,
                               smf_error *error) {
    smf_driver_likeness best = header->count ? SMF_LIKE_TWO_NUMBERS : SMF_LIKE_CUDA_VERSION;
    const char *found = NULL, *rival = NULL;
    for (size_t i = 0; i < row->cells.count; i++) {
        smf_driver_likeness likeness = likeness_of(row, i);
        bool is_cc = listing->hint.cc && smf_cell_cc(row->cells.items[i], false) == listing->hint.cc;
        if (column_at(header, i) != SMF_COLUMN_UNKNOWN || likeness < best || is_cc)
            continue;
        const char *version = smf_cell_version(row->cells.items[i], row->arena);
        rival = found && likeness == best && strcmp(found, version) != 0 ? found : NULL;
        found = version;
        best = likeness;
    }
    if (rival)
        return SMF_FAIL(
            error, SMF_ERROR_INPUT,
            "both %s and %s may be the driver; head its column with Driver, and the card's with GPU", rival,
            found);
    listing->card.driver = found;
    return SMF_OK;
}

static smf_status read_headed(const smf_columns *header, const smf_row *row, smf_listing *listing,
                              smf_error *error) {
    const char *name = cell_under(header, row, SMF_COLUMN_CARD), *cc = cell_under(header, row, SMF_COLUMN_CC),
               *driver = cell_under(header, row, SMF_COLUMN_DRIVER),
               *memory = cell_under(header, row, SMF_COLUMN_MEMORY);
    if (!name || smf_cell_is_blank(name) || smf_equal_ignoring_case(name, "total")) {
        if (driver || smf_row_has_card(row))
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "this row has no card in the column for cards; fill that in, or remove the row");
        return SMF_OK;
    }
    listing->card = smf_cell_card(name, row->arena);
    listing->hint.memory_bytes = memory ? smf_cell_memory_bytes(memory) : 0;
    listing->hint.cc = cc ? smf_cell_cc(cc, true) : 0;
    if (cc && !listing->hint.cc)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "'%s' is not a compute capability; write it as in 8.6",
                        smf_shown(cc).text);
    if (!listing->card.driver && driver)
        listing->card.driver = smf_cell_version(driver, row->arena);
    if (listing->card.driver || has_column(header, SMF_COLUMN_DRIVER))
        return SMF_OK;
    return infer_driver(header, row, listing, error);
}

/* The one cell that is a known card, else the last text before the first number, as nvidia-smi orders them.
 */
static smf_status infer_card(const smf_row *row, smf_card_cell *card, smf_error *error) {
    bool is_past_name = false;
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *text = row->cells.items[i];
        if (smf_cell_is_blank(text))
            continue;
        smf_card_cell cell = smf_cell_card(text, row->arena);
        /* A price or a port may happen to be a model's number. */
        cell.is_card &= !card->is_card || text[strspn(text, "0123456789")] != '\0';
        if (cell.is_card && card->is_card)
            return SMF_FAIL(
                error, SMF_ERROR_INPUT,
                "both '%s' and '%s' are cards; give each a line, or head the card's column with GPU",
                smf_shown(card->name).text, smf_shown(cell.name).text);
        is_past_name |= card->name && (likeness_of(row, i) != SMF_NO_DRIVER || smf_cell_cc(text, false));
        if (cell.is_card || (!card->is_card && !is_past_name && !(card->name && is_count(text))))
            *card = cell;
    }
    return SMF_OK;
}

static smf_status read_unheaded(const smf_columns *header, const smf_row *row, smf_listing *listing,
                                smf_error *error) {
    SMF_TRY(infer_card(row, &listing->card, error));
    if (!listing->card.name)
        return SMF_OK;
    for (size_t i = 0; i < row->cells.count && !listing->hint.cc; i++) {
        const char *cell = row->cells.items[i];
        int cc = strcmp(cell, listing->card.name) != 0 ? smf_cell_cc(cell, false) : 0;
        if (cc && (cc < FIRST_CUDA_VERSION || !listing->card.is_card || is_cc_of(&listing->card, cc)))
            listing->hint.cc = cc;
    }
    return listing->card.driver ? SMF_OK : infer_driver(header, row, listing, error);
}

/* Without a header a comment ends the row. With one it ends only its cell, as "rack #2" may precede the card.
 */
static smf_row without_comments(const smf_row *row, bool ends_row) {
    smf_row bare = {.at = row->at, .arena = row->arena};
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *cell = row->cells.items[i], *comment = smf_cell_comment(cell);
        size_t length = comment ? (size_t)(comment - cell) : strlen(cell);
        while (length > 0 && strchr(" \t", cell[length - 1]))
            length--;
        smf_strings_add(&bare.cells, row->arena, "%.*s", (int)length, cell);
        if (comment && ends_row && smf_row_has_card(&bare))
            break;
    }
    return bare;
}

smf_status smf_row_listing(const smf_columns *header, const smf_row *row, smf_listing *listing,
                           smf_error *error) {
    *listing = (smf_listing){0};
    smf_row bare = without_comments(row, header->count == 0);
    smf_status status = header->count ? read_headed(header, &bare, listing, error)
                                      : read_unheaded(header, &bare, listing, error);
    SMF_TRY(smf_arena_status(row->arena, error));
    return status;
}

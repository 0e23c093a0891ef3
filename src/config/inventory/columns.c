#include "config/inventory/columns.h"

#include "base/text.h"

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

smf_column smf_column_at(const smf_columns *header, size_t index) {
    return index < header->count ? header->items[index].column : SMF_COLUMN_UNKNOWN;
}

static bool has_layout(const smf_columns *header, const smf_columns *read) {
    bool is_same = header->count == read->count;
    for (size_t i = 0; is_same && i < read->count; i++)
        is_same = header->items[i].column == read->items[i].column;
    return is_same;
}

bool smf_columns_read(smf_columns *header, const smf_row *row) {
    for (size_t i = 0; i < row->cells.count; i++)
        if (likeness_of(row, i) != SMF_NO_DRIVER)
            return false;
    smf_columns read = {.count = row->cells.count};
    size_t known = 0;
    bool heads_cards = false, numbers_cards = false, is_in_place = false, has_number = false;
    for (size_t i = 0; i < read.count; i++) {
        const char *cell = row->cells.items[i];
        /* A heading that is merged over two columns is saved in the first. */
        bool is_merged = !*cell && i > 0 && read.items[i - 1].column == SMF_COLUMN_CARD;
        read.items[i] = is_merged ? (smf_heading){.column = SMF_COLUMN_SOME_CARD}
                                  : smf_cell_numbered_heading(cell, row->arena);
        bool is_card = read.items[i].column == SMF_COLUMN_CARD,
             is_plain = is_card && !read.items[i].is_numbered;
        known += read.items[i].column < SMF_COLUMN_FIGURE;
        has_number |= strpbrk(cell, "0123456789") != NULL;
        heads_cards |= is_plain;
        numbers_cards |= is_card;
        is_in_place |= is_plain && smf_column_at(header, i) == SMF_COLUMN_CARD;
    }
    is_in_place |= header->count == 0 && !has_number;
    /* Below a header, gpu01 is a host. */
    heads_cards |= numbers_cards && (header->count == 0 || has_layout(header, &read));
    /* "GPU" under Type is no new header, so a misspelt card beside it is not passed over. */
    if (!heads_cards || (known < 2 && !is_in_place) || smf_row_has_card(row))
        return false;
    *header = read;
    return true;
}

static bool is_count(const char *cell) {
    return *cell && strlen(cell) < 4 && !cell[strspn(cell, "0123456789")];
}

static const char *cell_at(const smf_row *row, size_t index) {
    return index < row->cells.count ? row->cells.items[index] : "";
}

/* The place of the surest heading for a column, or the header's count. A number under GPU is an index or a
 * count, and yields to the next, as a blank under any other heading does. */
static size_t surest(const smf_columns *header, const smf_row *row, smf_column column) {
    size_t found = header->count;
    for (size_t i = 0; i < header->count; i++) {
        bool yields =
            column == SMF_COLUMN_CARD ? is_count(cell_at(row, i)) : smf_cell_is_blank(cell_at(row, i));
        if (header->items[i].column == column && !yields &&
            (found == header->count || header->items[i].rank < header->items[found].rank))
            found = i;
    }
    return found;
}

static const char *cell_under(const smf_columns *header, const smf_row *row, smf_column column) {
    size_t index = surest(header, row, column);
    return index < header->count ? cell_at(row, index) : NULL;
}

/* The first card's heading, and a repeat of it or a numbered one, must have a card. Another that mentions
 * cards, or none, may. "Name" and "Model" are then the machine's. */
static bool lists_card(const smf_columns *header, const smf_row *row, size_t index, size_t first) {
    const char *cell = row->cells.items[index];
    if (smf_cell_is_blank(cell) || is_count(cell) || smf_equal_ignoring_case(cell, "total"))
        return false;
    smf_heading heading =
        index < header->count ? header->items[index] : (smf_heading){.column = SMF_COLUMN_SOME_CARD};
    bool is_explicit = heading.column == SMF_COLUMN_CARD && smf_heading_is_explicit(heading);
    if (heading.column == SMF_COLUMN_CARD &&
        (heading.rank == header->items[first].rank || (is_explicit && heading.is_numbered)))
        return true;
    return (is_explicit || heading.column == SMF_COLUMN_SOME_CARD) &&
           (smf_cell_card(cell, row->arena).is_card || smf_cell_is_branded(cell));
}

static smf_status read_hint(const smf_columns *header, const smf_row *row, smf_card_hint *hint,
                            smf_error *error) {
    const char *cc = cell_under(header, row, SMF_COLUMN_CC),
               *memory = cell_under(header, row, SMF_COLUMN_MEMORY);
    hint->memory_bytes = memory ? smf_cell_memory_bytes(memory) : 0;
    hint->cc = cc ? smf_cell_cc(cc, true) : 0;
    if (cc && !hint->cc)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "'%s' is not a compute capability; write it as in 8.6",
                        smf_shown(cc).text);
    return SMF_OK;
}

static bool tells_of_card(const smf_columns *header, const smf_row *row) {
    for (size_t i = 0; i < row->cells.count; i++) {
        smf_column column = smf_column_at(header, i);
        bool is_detail = column == SMF_COLUMN_DRIVER || column == SMF_COLUMN_CUDA || column == SMF_COLUMN_CC;
        if ((is_detail && !smf_cell_is_blank(row->cells.items[i])) ||
            (column != SMF_COLUMN_FIGURE && likeness_of(row, i) > SMF_LIKE_RELEASE))
            return true;
    }
    return smf_row_has_card(row);
}

/* The compute capability and the memory are those of the card under the surest heading. */
static smf_status read_headed(const smf_columns *header, const smf_row *row, smf_listings *listings,
                              smf_error *error) {
    size_t first = surest(header, row, SMF_COLUMN_CARD);
    for (size_t i = 0; first < header->count && i < row->cells.count; i++) {
        if (!lists_card(header, row, i, first))
            continue;
        smf_listing *listing = &listings->items[listings->count++];
        listing->card = smf_cell_card(row->cells.items[i], row->arena);
        if (i == first)
            SMF_TRY(read_hint(header, row, &listing->hint, error));
    }
    if (listings->count == 0 && tells_of_card(header, row))
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "this row has no card in the column for cards; fill that in, or remove the row");
    return SMF_OK;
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

static smf_status read_unheaded(const smf_row *row, smf_listings *listings, smf_error *error) {
    smf_listing *listing = listings->items;
    SMF_TRY(infer_card(row, &listing->card, error));
    if (!listing->card.name)
        return SMF_OK;
    listings->count = 1;
    for (size_t i = 0; i < row->cells.count && !listing->hint.cc; i++) {
        const char *cell = row->cells.items[i];
        int cc = strcmp(cell, listing->card.name) != 0 ? smf_cell_cc(cell, false) : 0;
        if (cc && (cc < FIRST_CUDA_VERSION || !listing->card.is_card || smf_cell_has_cc(&listing->card, cc)))
            listing->hint.cc = cc;
    }
    return SMF_OK;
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

static smf_status read_listings(const smf_columns *header, const smf_row *row, smf_listings *listings,
                                smf_error *error) {
    SMF_TRY(header->count ? read_headed(header, row, listings, error) : read_unheaded(row, listings, error));
    for (smf_listing *listing = listings->items; listing < listings->items + listings->count; listing++)
        if (!listing->card.driver)
            SMF_TRY(smf_row_driver(header, row, listing, &listing->card.driver, error));
    return SMF_OK;
}

smf_status smf_row_listings(const smf_columns *header, const smf_row *row, smf_listings *listings,
                            smf_error *error) {
    smf_row bare = without_comments(row, header->count == 0);
    *listings =
        (smf_listings){.items = smf_arena_alloc(row->arena, row->cells.count, sizeof *listings->items),
                       .has_details = header->count > 1 || bare.cells.count > 1};
    SMF_TRY(smf_arena_status(row->arena, error));
    smf_status status = read_listings(header, &bare, listings, error);
    SMF_TRY(smf_arena_status(row->arena, error));
    return status;
}

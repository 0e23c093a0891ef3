#include "config/inventory/sheet.h"

#include "config/limits.h"

#include <csv.h>
#include <string.h>

static const char NO_BREAK_SPACE[] = "\xC2\xA0";

typedef struct reading {
    const smf_sheet *sheet;
    smf_row_handler handle;
    void *user;
    smf_error *error;
    smf_status status;
    struct csv_parser parser;
    smf_arena arena;
    smf_row row;
    size_t empty_cells; /* since the last one that was added */
    bool is_in_row, numbers_rows;
} reading;

static void on_cell(void *bytes, size_t size, void *user) {
    static const char spaces[] = " \t\r\n";
    reading *in = user;
    char *text = bytes; /* the parser's own copy */
    for (char *wide = text; size && (wide = strstr(wide, NO_BREAK_SPACE));)
        memset(wide, ' ', strlen(NO_BREAK_SPACE));
    const char *start = size ? text + strspn(text, spaces) : "", *end = start + strlen(start);
    while (end > start && strchr(spaces, end[-1]))
        end--;
    /* A spreadsheet pads its rows, so empty cells count only once something follows them. */
    if (end == start) {
        in->empty_cells++;
        return;
    }
    if (in->row.cells.count + in->empty_cells >= SMF_LIMIT_INVENTORY_COLUMNS) {
        in->status = SMF_FAIL_AT(in->error, in->row.at,
                                 "more than the limit of %d columns; keep those for the card and its driver",
                                 SMF_LIMIT_INVENTORY_COLUMNS);
        return;
    }
    for (; in->empty_cells > 0; in->empty_cells--)
        smf_strings_add(&in->row.cells, &in->arena, "%s", "");
    smf_strings_add(&in->row.cells, &in->arena, "%.*s", (int)(end - start), start);
}

static void on_row(int terminator, void *user) {
    reading *in = user;
    (void)terminator;
    if (in->status == SMF_OK)
        in->status = smf_arena_status(&in->arena, in->error);
    if (in->status == SMF_OK && in->row.cells.count > 0) {
        in->numbers_rows |= strcmp(in->row.cells.items[0], "#") == 0;
        in->row.is_padded = in->empty_cells > 0;
        in->status = in->handle(&in->row, in->user, in->error);
    }
    in->row.cells = (smf_strings){0};
    in->empty_cells = 0;
    in->is_in_row = false;
    smf_arena_release(&in->arena);
}

static smf_status refuse_syntax(reading *in) {
    if (csv_error(&in->parser) != CSV_EPARSE)
        return SMF_FAIL_MEMORY(in->error);
    return SMF_FAIL_AT(in->error, in->row.at,
                       "a quote that opens in this row is not closed; close or remove it");
}

static smf_status feed(reading *in, const char *bytes, size_t size) {
    return csv_parse(&in->parser, bytes, size, on_cell, on_row, in) == size ? in->status : refuse_syntax(in);
}

/* The parser splits at tabs, so each wide gap is given to it as one. */
static smf_status feed_aligned(reading *in, const char *line, const char *end) {
    while (line < end) {
        line += strspn(line, " ");
        const char *gap = memmem(line, (size_t)(end - line), "  ", 2);
        SMF_TRY(feed(in, line, (size_t)((gap ? gap : end) - line)));
        line = gap ? gap : end;
        if (gap)
            SMF_TRY(feed(in, "\t", 1));
    }
    return SMF_OK;
}

static bool is_comment(const reading *in, const char *line) {
    line += strspn(line, " \t");
    if (line[0] != '#')
        return false;
    bool heads_column = line[1] == in->sheet->separator && line[1] != ' ';
    return !heads_column && !(in->numbers_rows && line[1] >= '0' && line[1] <= '9');
}

static smf_status read_line(reading *in, const char *line, size_t length, int number) {
    if (!in->is_in_row && (strspn(line, " \t") >= length || is_comment(in, line)))
        return SMF_OK;
    if (length > SMF_LIMIT_INVENTORY_LINE_BYTES)
        return SMF_FAIL_AT(in->error, ((smf_location){in->sheet->path, number, 1}),
                           "this line is longer than the limit of %d bytes; give each card a line of its own",
                           SMF_LIMIT_INVENTORY_LINE_BYTES);
    /* An inch mark in a cell is harmless, but a stray opening quote must not swallow the rows below it. */
    csv_set_opts(&in->parser, CSV_APPEND_NULL | (in->is_in_row ? CSV_STRICT : 0));
    if (!in->is_in_row)
        in->row.at.line = number;
    in->is_in_row = true;
    SMF_TRY(in->sheet->separator == ' ' ? feed_aligned(in, line, line + length) : feed(in, line, length));
    return feed(in, "\n", 1);
}

static smf_status read_lines(reading *in) {
    const char *line = in->sheet->text;
    for (int number = 1; *line; number++) {
        if (in->sheet->max_lines && number > in->sheet->max_lines)
            return SMF_OK;
        size_t length = strcspn(line, "\r\n");
        SMF_TRY(read_line(in, line, length, number));
        line += length;
        line += line[0] == '\r' && line[1] == '\n' ? 2 : line[0] != '\0';
    }
    csv_set_opts(&in->parser, CSV_APPEND_NULL | CSV_STRICT | CSV_STRICT_FINI);
    return csv_fini(&in->parser, on_cell, on_row, in) == 0 ? in->status : refuse_syntax(in);
}

smf_status smf_sheet_read(const smf_sheet *sheet, smf_row_handler handle, void *user, smf_error *error) {
    reading in = {.sheet = sheet, .handle = handle, .user = user, .error = error};
    in.row = (smf_row){.at = {sheet->path, 1, 1}, .arena = &in.arena};
    csv_init(&in.parser, CSV_APPEND_NULL);
    csv_set_delim(&in.parser, (unsigned char)(sheet->separator == ' ' ? '\t' : sheet->separator));
    csv_set_blk_size(&in.parser, SMF_LIMIT_INVENTORY_LINE_BYTES);
    smf_status status = read_lines(&in);
    csv_free(&in.parser);
    smf_arena_release(&in.arena);
    return status;
}

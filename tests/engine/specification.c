/* docs/engine-format.md against the library. */
#include "files.h"

#include "base/text.h"
#include "engine/schema.h"
#include "engine/scope.h"
#include "fuzz/readers/readers.h"
#include "ops/kind.h"

static smf_error error;

static const char *page(void) {
    return read_text_file(SMF_SOURCE_DIR "/docs/engine-format.md");
}

static const char *table_of(const char *record) {
    const char *start = strstr(page(), test_text("\n### %s\n", record));
    cr_assert_not_null(start, "the page has no record %s", record);
    return test_text("%.*s", (int)(strstr(start + 1, "\n##") - start), start);
}

static size_t count_rows(const char *table) {
    size_t count = 0;
    for (const char *row = table; (row = strstr(row, "\n| ")); row++)
        count += row[3] >= '0' && row[3] <= '9';
    return count;
}

/* Returns how the field's row in the document's table starts, such as "\n| 3–5 | grid | ". */
static const char *row_start(const smf_stored_field *field) {
    const char *name = test_text("%s", field->name), *list_suffix = strstr(name, ".items");
    if (list_suffix)
        name = test_text("%.*s", (int)(list_suffix - name), name);
    if (strchr(name, '.'))
        name = strchr(name, '.') + 1;
    const char *bold = field->type == SMF_STORED_REQUIRED_TEXT ? "**" : "";
    const char *range = field->tag_count > 1 ? test_text("–%d", field->tag + field->tag_count - 1) : "";
    return test_text("\n| %d%s | %s%s%s | ", field->tag, range, bold, name, bold);
}

static void assert_record(const char *record, const smf_stored_field *fields);

static void assert_type(const smf_stored_field *field, const char *type) {
    const char *expected = type;
    switch (field->type) {
    case SMF_STORED_INTEGER: expected = field->size == 1 ? "bool" : field->size == 4 ? "int" : "int64"; break;
    case SMF_STORED_REAL: expected = "real"; break;
    case SMF_STORED_TEXT:
    case SMF_STORED_REQUIRED_TEXT: expected = strcmp(type, "expr") == 0 ? "expr" : "text"; break;
    case SMF_STORED_OP_FIELDS: cr_assert_fail(); break;
    case SMF_STORED_BLOB: expected = "blob"; break;
    case SMF_STORED_RECORD:
    case SMF_STORED_OPTIONAL_RECORD: assert_record(type, field->fields); break;
    }
    cr_assert_str_eq(type, expected, "%s is %s, not %s", field->name, expected, type);
}

static void assert_row(const char *table, const smf_stored_field *field) {
    const char *start = row_start(field);
    ASSERT_CONTAINS(table, start);
    const char *type = strstr(table, start) + strlen(start);
    type = test_text("%.*s", (int)strcspn(type, " ["), type);
    assert_type(field, type);
    const char *limit = field->list_limit ? test_text("[%zu]", field->list_limit) : "";
    ASSERT_CONTAINS(table, test_text("%s%s%s |%s", start, type, limit, field->is_advisory ? " †" : ""));
}

/* Asserts that each tag that some kind uses has its row, and returns the number of such tags. */
static size_t assert_op_fields(const char *table, const smf_stored_field *range) {
    size_t count = 0;
    for (size_t tag = range->tag; tag < (size_t)range->tag + range->tag_count; tag++) {
        smf_stored_field field = {0};
        for (smf_op_desc op = {.kind = SMF_OP_GEMM}; !field.name && smf_kind_of(op.kind); op.kind++)
            field = smf_stored_op_field(&op, tag);
        if (field.name)
            assert_row(table, &field);
        count += field.name != NULL;
    }
    return count;
}

static void assert_record(const char *record, const smf_stored_field *fields) {
    const char *table = table_of(record);
    size_t count = 0;
    for (const smf_stored_field *field = fields; field->name; field++) {
        if (field->type == SMF_STORED_OP_FIELDS) {
            count += assert_op_fields(table, field);
        } else {
            assert_row(table, field);
            count++;
        }
    }
    cr_assert_eq(count_rows(table), count, "the page gives %s other fields", record);
}

Test(specification, the_tables_have_every_field_and_no_other) {
    assert_record("plan", smf_plan_fields);
}

Test(specification, the_variables_are_listed) {
    for (smf_op_kind kind = SMF_OP_GEMM; (int)kind < SMF_OP_KIND_END; kind++) {
        char names[1024];
        smf_text list = smf_text_over(names, sizeof names);
        smf_scope scope = smf_scope_of(&(smf_op_desc){.kind = kind}, 0);
        for (size_t i = SMF_SLOT_IS_F32; i < scope.count; i++)
            if (scope.names[i] && !scope.fixed[i])
                smf_text_append_item(&list, " ", scope.names[i]);
        const char *row = test_text("| %s | `%s` |", smf_op_kind_name(kind), names);
        cr_expect(strstr(page(), row), "the page lacks the row %s", row);
    }
}

static const char *saved(smf_engine *engine, const char *name) {
    ASSERT_OK(smf_engine_save(engine, scratch_path(name), &error));
    smf_engine_close(engine);
    return name;
}

Test(specification, a_reader_made_from_the_page_agrees) {
    smf_plan *planned = fuzz_plan_with_every_record(), *cpu_only = rich_plan();
    cpu_only->target_count = 0;
    command_result result =
        run_command("python3 '%s/tests/engine/page_reader.py' %s %s %s", SMF_SOURCE_DIR,
                    saved(fuzz_engine_without_code(planned), "planned"),
                    saved(toy_engine(rich_plan()), "rich"), saved(toy_engine(cpu_only), "cpu"));
    smf_plan_destroy(planned);
    cr_assert_eq(result.status, 0, "%s", result.err);
    cr_assert_str_eq(result.out,
                     "every-record: 2 targets agree\ntoy: 2 targets agree\ntoy: 0 targets agree\n");
}

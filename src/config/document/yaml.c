/* libyaml's events as a tree. Limits are checked as events arrive, before libyaml's own costs can grow. */
#include "base/arithmetic.h"
#include "config/document/source.h"
#include "config/limits.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum {
    BYTES_PER_VALUE = 32 /* a long text counts as several values */
};

typedef struct anchor {
    const char *name;
    smf_node node;
    size_t values;
} anchor;

typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *file;
    char *text;
    anchor *anchors;
    size_t anchor_count;
    size_t values;
    smf_arena *arena;
    smf_error *error;
} reader;

static smf_location location_of(const reader *in, yaml_mark_t mark) {
    return (smf_location){in->file, (int)mark.line + 1, (int)mark.column + 1};
}

/* A mark's index counts characters. */
static const char *text_at(const reader *in, yaml_mark_t mark) {
    const char *c = in->text;
    for (size_t i = 0; i < mark.index && *c; i++)
        for (c++; (*c & 0xC0) == 0x80;)
            c++;
    return c;
}

static const char *syntax_cure(const reader *in) {
    static const struct {
        const char *problem, *cure;
    } cures[] = {
        {"tab character", "YAML does not allow tabs here; indent with spaces"},
        {"mapping values are not allowed", "check the indentation, and quote a value that holds ': '"},
        {"expected ':'", "write each line as 'key: value', with a space after the colon"},
        {"expected ','", "close the bracket, or put a comma between its items"},
        {"end of stream", "close the quotation"},
        {"escape", "put text with a backslash in single quotes"},
        {"cannot start any token", "put the value in quotes"},
        {"alphabetic or numeric", "put a value that starts with * or & in quotes"},
    };
    const char *here = text_at(in, in->parser.problem_mark);
    if (*here == '\t')
        return cures[0].cure;
    if (strncmp(here, "```", 3) == 0)
        return "remove the Markdown fence";
    if (strstr(in->text, "\xC2\xA0"))
        return "the file has no-break spaces, as text copied from a web page does; make them plain spaces";
    for (size_t i = 0; i < sizeof cures / sizeof *cures; i++)
        if (strstr(in->parser.problem, cures[i].problem))
            return cures[i].cure;
    return "check the indentation and punctuation here";
}

static smf_status syntax_error(const reader *in) {
    const yaml_parser_t *parser = &in->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return SMF_FAIL_MEMORY(in->error);
    if (parser->error == YAML_READER_ERROR) {
        smf_location start = {in->file, 1, 1};
        return SMF_FAIL_AT(in->error, smf_location_after(start, in->text, in->text + parser->problem_offset),
                           "%s; remove this one", parser->problem);
    }
    smf_status status = SMF_FAIL_AT(in->error, location_of(in, parser->problem_mark), "%s", parser->problem);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        smf_error_append(in->error, " %s from line %zu", parser->context, parser->context_mark.line + 1);
    smf_error_append(in->error, "; %s", syntax_cure(in));
    return status;
}

static smf_status next_event(reader *in) {
    yaml_event_delete(&in->event);
    return yaml_parser_parse(&in->parser, &in->event) ? SMF_OK : syntax_error(in);
}

static smf_status count_values(reader *in, size_t values, smf_location at) {
    in->values += values;
    if (in->values > SMF_LIMIT_VALUES)
        return SMF_FAIL_AT(in->error, at,
                           "more than the limit of %d values, with aliases expanded; shorten the file",
                           SMF_LIMIT_VALUES);
    return SMF_OK;
}

/* An anchor is known only once its node is complete, so no alias can form a cycle. */
static smf_status read_alias(reader *in, smf_node *node) {
    const char *name = (const char *)in->event.data.alias.anchor;
    smf_location at = node->at;
    for (size_t i = in->anchor_count; i-- > 0;) {
        if (strcmp(in->anchors[i].name, name) == 0) {
            *node = in->anchors[i].node;
            node->at = at;
            return count_values(in, in->anchors[i].values, at);
        }
    }
    return SMF_FAIL_AT(in->error, at,
                       "the alias *%s has no complete anchor above it; define one, or quote the value",
                       smf_shown(name).text);
}

static smf_status add_anchor(reader *in, const char *name, const smf_node *node, size_t values) {
    if (in->anchor_count == SMF_LIMIT_ANCHORS)
        return SMF_FAIL_AT(in->error, node->at, "more than the limit of %d anchors; use fewer",
                           SMF_LIMIT_ANCHORS);
    SMF_APPEND(in->arena, in->anchors, in->anchor_count, {name, *node, values});
    return smf_arena_status(in->arena, in->error);
}

static smf_status read_scalar(reader *in, smf_node *node) {
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};
    const char *text = (const char *)in->event.data.scalar.value;
    if (strlen(text) != in->event.data.scalar.length)
        return SMF_FAIL_AT(in->error, node->at, "this text holds a NUL character; remove it");
    node->kind = SMF_NODE_SCALAR;
    node->text = smf_arena_strdup(in->arena, text);
    for (size_t i = 0; i < sizeof nulls / sizeof *nulls; i++)
        if (in->event.data.scalar.plain_implicit && strcmp(text, nulls[i]) == 0)
            node->kind = SMF_NODE_NULL;
    SMF_TRY(smf_arena_status(in->arena, in->error));
    return count_values(in, in->event.data.scalar.length / BYTES_PER_VALUE, node->at);
}

static smf_status read_node(reader *in, int depth, smf_node *node);

/* list = SEQUENCE-START node* SEQUENCE-END */
static smf_status read_list(reader *in, int depth, smf_node *list) {
    list->kind = SMF_NODE_LIST;
    for (;;) {
        SMF_TRY(next_event(in));
        if (in->event.type == YAML_SEQUENCE_END_EVENT)
            return SMF_OK;
        smf_node item;
        SMF_TRY(read_node(in, depth + 1, &item));
        SMF_TRY(smf_node_append(list, &item, in->arena, in->error));
    }
}

static smf_status add_member(reader *in, smf_node *map, const smf_node *member) {
    const smf_node *earlier = smf_node_find(map, member->key);
    if (earlier)
        return SMF_FAIL_AT(in->error, member->key_at, "the key '%s' is repeated from line %d; keep one",
                           smf_shown(member->key).text, earlier->key_at.line);
    if (map->count == SMF_LIMIT_YAML_KEYS)
        return SMF_FAIL_AT(in->error, member->key_at,
                           "more than the limit of %d keys in one mapping; remove some", SMF_LIMIT_YAML_KEYS);
    return smf_node_append(map, member, in->arena, in->error);
}

/* A mapping's own keys win over merged ones, and earlier sources over later ones. */
static smf_status merge(reader *in, smf_node *map, const smf_node *sources) {
    for (size_t i = 0; i < smf_node_length(sources); i++) {
        smf_node source = smf_node_item(sources, i);
        SMF_TRY(smf_node_expect_map(&source, in->error));
        /* Each level of a chain copies the members again. */
        SMF_TRY(count_values(in, source.count, source.at));
        for (size_t j = 0; j < source.count; j++)
            if (!smf_node_find(map, source.items[j].key))
                SMF_TRY(add_member(in, map, &source.items[j]));
    }
    return SMF_OK;
}

/* member = scalar node */
static smf_status read_member(reader *in, int depth, smf_node *member) {
    smf_node key;
    SMF_TRY(read_node(in, depth + 1, &key));
    if (!key.text)
        return SMF_FAIL_AT(in->error, key.at,
                           "a key must be plain text; if this is a {{ template }}, render the file first");
    SMF_TRY(next_event(in));
    SMF_TRY(read_node(in, depth + 1, member));
    member->key = key.text;
    member->key_at = key.at;
    return SMF_OK;
}

/* map = MAPPING-START member* MAPPING-END */
static smf_status read_map(reader *in, int depth, smf_node *map) {
    map->kind = SMF_NODE_MAP;
    smf_node merges = {.kind = SMF_NODE_MAP};
    for (;;) {
        SMF_TRY(next_event(in));
        if (in->event.type == YAML_MAPPING_END_EVENT)
            return merges.count > 0 ? merge(in, map, merges.items) : SMF_OK;
        smf_node member;
        SMF_TRY(read_member(in, depth, &member));
        SMF_TRY(add_member(in, strcmp(member.key, "<<") == 0 ? &merges : map, &member));
    }
}

/* Copies the anchor's name, which is NULL if the event has none, and refuses tags that we would not obey. */
static smf_status read_properties(reader *in, smf_location at, const char **name) {
    static const char standard[] = "tag:yaml.org,2002:";
    const yaml_event_t *event = &in->event;
    const yaml_char_t *given = event->data.mapping_start.anchor, *tag = event->data.mapping_start.tag;
    if (event->type == YAML_SCALAR_EVENT) {
        given = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        given = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
    }
    if (tag && strncmp((const char *)tag, standard, sizeof standard - 1) != 0)
        return SMF_FAIL_AT(in->error, at, "the tag %s means nothing here; write the value itself",
                           smf_shown((const char *)tag).text);
    *name = given ? smf_arena_strdup(in->arena, (const char *)given) : NULL;
    return smf_arena_status(in->arena, in->error);
}

/* node = ALIAS | [anchor] [tag] (SCALAR | list | map); its first event is the current one */
static smf_status read_node(reader *in, int depth, smf_node *node) {
    *node = (smf_node){.at = location_of(in, in->event.start_mark)};
    if (depth > SMF_LIMIT_DEPTH)
        return SMF_FAIL_AT(in->error, node->at,
                           "nested deeper than the limit of %d levels; check the brackets", SMF_LIMIT_DEPTH);
    if (in->event.type == YAML_ALIAS_EVENT)
        return read_alias(in, node);
    const char *name = NULL;
    size_t values_before = in->values;
    SMF_TRY(read_properties(in, node->at, &name));
    SMF_TRY(count_values(in, 1, node->at));
    SMF_TRY(in->event.type == YAML_SCALAR_EVENT           ? read_scalar(in, node)
            : in->event.type == YAML_SEQUENCE_START_EVENT ? read_list(in, depth, node)
                                                          : read_map(in, depth, node));
    return name ? add_anchor(in, name, node, in->values - values_before) : SMF_OK;
}

/* stream = STREAM-START (DOCUMENT-START node DOCUMENT-END)* STREAM-END; all documents but one are empty */
static smf_status read_stream(reader *in, smf_node *root) {
    SMF_TRY(next_event(in));
    for (;;) {
        SMF_TRY(next_event(in));
        if (in->event.type == YAML_STREAM_END_EVENT)
            return SMF_OK;
        smf_location start = location_of(in, in->event.start_mark);
        smf_node document;
        SMF_TRY(next_event(in));
        SMF_TRY(read_node(in, 1, &document));
        SMF_TRY(next_event(in));
        if (document.kind == SMF_NODE_NULL)
            continue;
        if (root->kind != SMF_NODE_NULL)
            return SMF_FAIL_AT(in->error, start,
                               "a second YAML document starts here; keep one document in each file");
        *root = document;
    }
}

/* libyaml takes quadratic time over these before it gives a first event. */
static smf_status refuse_tag_directives(const reader *in) {
    for (const char *found = strstr(in->text, "%TAG"); found; found = strstr(found + 1, "%TAG"))
        if (found == in->text || found[-1] == '\n' || found[-1] == '\r' || (found[-1] & 0x80))
            return SMF_FAIL_AT(in->error, smf_location_after((smf_location){in->file, 1, 1}, in->text, found),
                               "%%TAG directives mean nothing here; remove this line");
    return SMF_OK;
}

static smf_status refuse_invisible_start(const reader *in, const char *start) {
    static const struct {
        const char *bytes, *message;
    } invisible[] = {
        {"\xC2\xA0", "this line is indented with no-break spaces, as text copied from a web page is; make "
                     "them plain spaces"},
        {"\xEF\xBB\xBF",
         "this line starts with an invisible byte order mark, as joining two files leaves; remove it"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(invisible); i++)
        if (strncmp(start, invisible[i].bytes, strlen(invisible[i].bytes)) == 0)
            return SMF_FAIL_AT(in->error, smf_location_after((smf_location){in->file, 1, 1}, in->text, start),
                               "%s", invisible[i].message);
    return SMF_OK;
}

/* YAML allows tabs on a line that is blank or all comment. libyaml does not, so it gets spaces there. */
static smf_status prepare_indentation(reader *in) {
    for (char *line = in->text; *line; line += strspn(line, "\r\n")) {
        size_t indent = strspn(line, " \t");
        /* At the very start, libyaml skips a second byte order mark itself. */
        if (line + indent != in->text)
            SMF_TRY(refuse_invisible_start(in, line + indent));
        if (!line[indent] || strchr("\r\n#", line[indent]))
            memset(line, ' ', indent);
        line += strcspn(line, "\r\n");
    }
    return SMF_OK;
}

static smf_status parse(reader *in, smf_node *root) {
    SMF_TRY(smf_arena_status(in->arena, in->error));
    SMF_TRY(refuse_tag_directives(in));
    SMF_TRY(prepare_indentation(in));
    if (!yaml_parser_initialize(&in->parser))
        return SMF_FAIL_MEMORY(in->error);
    yaml_parser_set_input_string(&in->parser, (const unsigned char *)in->text, strlen(in->text));
    smf_status status = read_stream(in, root);
    yaml_event_delete(&in->event);
    yaml_parser_delete(&in->parser);
    return status;
}

smf_status smf_yaml_read(smf_source source, const char *what, smf_arena *arena, smf_node *root,
                         smf_error *error) {
    char *text = NULL;
    SMF_TRY(smf_source_read(source, what, SMF_LIMIT_YAML_BYTES, &text, error));
    reader in = {.file = smf_arena_strdup(arena, source.name), .text = text, .arena = arena, .error = error};
    *root = (smf_node){.at = {in.file, 1, 1}};
    smf_status status = parse(&in, root);
    root->key = what;
    free(text);
    return status;
}

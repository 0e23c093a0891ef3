#include "config/custom/sources.h"

#include "base/text.h"
#include "config/custom/resolve.h"
#include "config/limits.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

smf_status smf_source_costs_add(smf_source_costs *costs, size_t bytes, const char *what, smf_error *error) {
    costs->bytes += bytes;
    if (costs->bytes > SMF_LIMIT_SOURCE_BYTES)
        return SMF_FAIL(
            error, SMF_ERROR_INPUT,
            "with %s, the kernels' sources and defines pass the limit of %d bytes; split the profile", what,
            SMF_LIMIT_SOURCE_BYTES);
    return SMF_OK;
}

/* A refusal fails only where it is live. In a condition it is a string, which NVRTC shows with its error. */
static void write_directive(const smf_site *site, smf_text *out) {
    const smf_directive *directive = &site->directive;
    const char *name = smf_directive_name(directive->kind);
    if (!site->refusal)
        smf_text_append(out, "#%s %s", name, directive->operand);
    else if (directive->kind == SMF_DIRECTIVE_IF || directive->kind == SMF_DIRECTIVE_ELIF)
        smf_text_append(out, "#%s \"smforge: %s\"", name, site->refusal);
    else
        smf_text_append(out, "#error smforge: %s", site->refusal);
    /* Lines keep their numbers. */
    for (const char *c = directive->start; c < directive->end; c++)
        if (*c == '\n')
            smf_text_append(out, "\n");
}

/* Writes a file from its first site on, and returns the first site of the next file. */
static size_t rewrite(const smf_resolution *in, size_t file, size_t site, smf_text *out) {
    const char *text = in->texts[file];
    for (; site < in->site_count && in->sites[site].file == file; site++) {
        if (!in->sites[site].is_rewritten && !in->sites[site].refusal)
            continue;
        smf_text_append(out, "%.*s", (int)(in->sites[site].directive.start - text), text);
        write_directive(&in->sites[site], out);
        text = in->sites[site].directive.end;
    }
    smf_text_append(out, "%s", text);
    return site;
}

static smf_status keep_files(smf_resolution *in, smf_arena *arena, smf_embedded_file *files) {
    for (size_t file = 0, site = 0; file < in->text_count; file++) {
        smf_text out = smf_text_over(NULL, 0);
        rewrite(in, file, site, &out);
        size_t size = out.length, counted = strlen(in->texts[file]);
        const char *name = smf_arena_strdup(arena, in->search.files[file].name);
        SMF_TRY(smf_source_costs_add(in->search.costs, size > counted ? size - counted : 0, name,
                                     in->search.error));
        char *text = smf_arena_alloc(arena, size + 1, 1);
        SMF_TRY(smf_arena_status(arena, in->search.error));
        out = smf_text_over(text, size + 1);
        site = rewrite(in, file, site, &out);
        files[file] = (smf_embedded_file){name, text, size};
        free(in->texts[file]);
        in->texts[file] = NULL;
    }
    return SMF_OK;
}

static smf_embedded_file file_of_alias(const smf_alias *alias, smf_arena *arena) {
    const char *text = alias->target ? smf_arena_printf(arena, "#include \"%s\"\n", alias->target)
                                     : "#error smforge: cannot open source file by this name from there\n";
    return (smf_embedded_file){smf_arena_strdup(arena, alias->name), text, strlen(text)};
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static smf_strings sorted_set(smf_strings *list, smf_arena *arena) {
    smf_strings set = {0};
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
    for (size_t i = 0; i < list->count; i++)
        if (i == 0 || strcmp(list->items[i - 1], list->items[i]) != 0)
            smf_strings_add(&set, arena, "%s", list->items[i]);
    return set;
}

static smf_strings copy_strings(const smf_strings *list, smf_arena *arena) {
    smf_strings copy = {0};
    smf_strings_add_all(&copy, arena, list);
    return copy;
}

static smf_source_request copy_request(const smf_source_request *request, smf_arena *arena) {
    return (smf_source_request){.folder = smf_arena_strdup(arena, request->folder),
                                .path = smf_arena_strdup(arena, request->path),
                                .text = smf_arena_strdup(arena, request->text),
                                .include_folders = copy_strings(&request->include_folders, arena),
                                .defines = copy_strings(&request->defines, arena)};
}

/* The working folder may change before a build, and the source may have been a pipe. */
static smf_source_request lasting_request(const smf_resolution *in, smf_arena *arena) {
    smf_source_request request = *in->search.request;
    char working_folder[PATH_MAX];
    if (request.folder[0] != '/' && getcwd(working_folder, sizeof working_folder))
        request.folder = smf_arena_printf(in->search.arena, "%s/%s", working_folder, request.folder);
    request.text = in->texts[0];
    return copy_request(&request, arena);
}

static smf_sources *allocate(size_t file_count, smf_arena *arena) {
    return smf_arena_alloc(arena, 1, sizeof(smf_sources) + (file_count + 1) * sizeof(smf_embedded_file));
}

static smf_status keep(smf_resolution *in, smf_arena *arena, const smf_sources **result) {
    smf_sources *sources = allocate(in->text_count + in->alias_count, arena);
    if (!sources)
        return SMF_FAIL_MEMORY(in->search.error);
    smf_embedded_file *files = sources->files;
    sources->consulted = sorted_set(&in->consulted, arena);
    sources->missing = sorted_set(&in->missing, arena);
    if (sources->missing.count > 0)
        sources->request = lasting_request(in, arena);
    SMF_TRY(keep_files(in, arena, files));
    for (size_t i = 0; i < in->alias_count; i++)
        files[in->text_count + i] = file_of_alias(&in->aliases[i], arena);
    *result = sources;
    SMF_TRY(smf_arena_status(in->search.arena, in->search.error));
    return smf_arena_status(arena, in->search.error);
}

smf_status smf_sources_load(const smf_source_request *request, smf_source_costs *costs, smf_arena *arena,
                            const smf_sources **sources, smf_error *error) {
    SMF_SCOPED_ARENA(scratch);
    smf_resolution in = {.search = {.request = request, .costs = costs, .arena = &scratch, .error = error}};
    smf_status status = smf_resolve(&in);
    if (status == SMF_OK)
        status = keep(&in, arena, sources);
    smf_resolution_release(&in);
    return status;
}

static bool is_consulted(const smf_sources *sources, const char *token) {
    char identifier[SMF_LIMIT_DEFINE_BYTES + 1];
    const char *key = identifier;
    smf_format(identifier, sizeof identifier, "%.*s", (int)smf_token_length(token), token);
    return strstr(identifier, "__has_include") ||
           (sources->consulted.count > 0 &&
            bsearch(&key, sources->consulted.items, sources->consulted.count, sizeof key, compare_strings));
}

bool smf_sources_depend_on(const smf_sources *sources, const smf_strings *defines) {
    for (size_t i = 0; i < defines->count; i++)
        for (const char *token = defines->items[i]; *token; token += smf_token_length(token))
            if (smf_token_is_identifier(token) && is_consulted(sources, token))
                return true;
    return false;
}

const smf_sources *smf_sources_copy(const smf_sources *sources, smf_arena *arena) {
    size_t count = 0;
    while (sources->files[count].name)
        count++;
    smf_sources *copy = allocate(count, arena);
    if (!copy)
        return NULL;
    for (size_t i = 0; i < count; i++)
        copy->files[i] =
            (smf_embedded_file){smf_arena_strdup(arena, sources->files[i].name),
                                smf_arena_strdup(arena, sources->files[i].text), sources->files[i].size};
    copy->consulted = copy_strings(&sources->consulted, arena);
    copy->missing = copy_strings(&sources->missing, arena);
    if (copy->missing.count > 0)
        copy->request = copy_request(&sources->request, arena);
    return copy;
}

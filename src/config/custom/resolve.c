#include "config/custom/resolve.h"

#include "base/arithmetic.h"
#include "config/document/source.h"
#include "config/limits.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Rounds of headers that are named by the macros of the round before. */
enum {
    MAX_ROUNDS = 32
};

/* nvcc always finds these. */
static const char *const toolkit_headers[] = {"cuda.h",
                                              "cuda_runtime.h",
                                              "cuda_runtime_api.h",
                                              "cuda_[bf][fp]16.h",
                                              "cuda_fp[468].h",
                                              "cuda_pipeline.h",
                                              "cuda_awbarrier.h",
                                              "mma.h",
                                              "vector_types.h",
                                              "math_constants.h",
                                              "cooperative_groups[./]*",
                                              "cuda/*",
                                              "nv/target",
                                              "cub/*",
                                              "thrust/*"};

static const char *bare_name(smf_resolution *in, const char *header) {
    return smf_arena_printf(in->search.arena, "%.*s", (int)smf_header_name_length(header) - 2, header + 1);
}

/* Without the toolkit's headers, the answer to a probe for one would not be nvcc's. */
static smf_status check_toolkit_probe(smf_resolution *in, smf_site *site, const char *name) {
    size_t i = 0;
    while (i < SMF_COUNT_OF(toolkit_headers) && fnmatch(toolkit_headers[i], name, 0) != 0)
        i++;
    if (i == SMF_COUNT_OF(toolkit_headers))
        return SMF_OK;
    smf_located file;
    SMF_TRY(smf_search_locate(&in->search, 0, "<" SMF_TOOLKIT_HEADER ">", false, &file));
    if (!file.identity.st_mode) {
        site->refusal = "this probes for a header of the CUDA toolkit, and NVRTC has none beside it; install "
                        "them, or list their folder under include";
        smf_strings_add(&in->missing, in->search.arena, SMF_TOOLKIT_HEADER);
    }
    return SMF_OK;
}

static bool is_condition(const smf_site *site) {
    return site->directive.kind == SMF_DIRECTIVE_IF || site->directive.kind == SMF_DIRECTIVE_ELIF;
}

/* That no folder has an included file is the compiler's to report, since an #if may skip it. */
static smf_status locate(smf_resolution *in, smf_site *site, const char *header, bool is_next,
                         smf_located *file) {
    SMF_TRY(smf_search_locate(&in->search, site->file, header, is_next, file));
    if (file->identity.st_mode || header[1] == '/')
        return SMF_OK;
    const char *name = bare_name(in, header);
    smf_strings_add(&in->missing, in->search.arena, "%s", name);
    return is_condition(site) ? check_toolkit_probe(in, site, name) : SMF_OK;
}

static smf_status resolve_literal_include(smf_resolution *in, smf_site *site) {
    smf_directive *directive = &site->directive;
    bool is_next = directive->kind == SMF_DIRECTIVE_INCLUDE_NEXT;
    smf_located file;
    SMF_TRY(locate(in, site, directive->operand, is_next, &file));
    if (!file.identity.st_mode) {
        /* NVRTC would open a pipe or a device by its path, and take this very file for the next. */
        if (is_next || directive->operand[1] == '/')
            site->refusal =
                smf_arena_printf(in->search.arena, "cannot open source file %s", directive->operand);
        return SMF_OK;
    }
    size_t index = 0;
    SMF_TRY(smf_search_add(&in->search, &file, &index));
    directive->kind = SMF_DIRECTIVE_INCLUDE;
    directive->operand = smf_arena_printf(in->search.arena, "\"%s\"%s", in->search.files[index].name,
                                          directive->operand + smf_header_name_length(directive->operand));
    site->is_rewritten = true;
    return SMF_OK;
}

/* If the token starts __has_include("name"), gives the name and the end of the call; else NULL. */
static const char *literal_probe(const char *token, const char **header) {
    if (!smf_token_is(token, "__has_include") && !smf_token_is(token, "__has_include_next"))
        return NULL;
    const char *opening = smf_skip_blanks(token + smf_token_length(token));
    if (*opening != '(')
        return NULL;
    *header = smf_skip_blanks(opening + 1);
    size_t length = smf_header_name_length(*header);
    const char *closing = smf_skip_blanks(*header + length);
    return length > 0 && *closing == ')' ? closing + 1 : NULL;
}

/* Replaces each probe for a name that is written out by 1 or 0, padded to its length. */
static smf_status answer_literal_probes(smf_resolution *in, smf_site *site) {
    if (!strstr(site->directive.operand, "__has_include"))
        return SMF_OK;
    char *condition =
        smf_arena_copy(in->search.arena, site->directive.operand, strlen(site->directive.operand) + 1, 1);
    if (!condition)
        return SMF_FAIL_MEMORY(in->search.error);
    for (char *token = condition; *token; token += smf_token_length(token)) {
        const char *header = NULL, *end = literal_probe(token, &header);
        if (!end)
            continue;
        smf_located file;
        SMF_TRY(locate(in, site, header, smf_token_is(token, "__has_include_next"), &file));
        memset(token, ' ', (size_t)(end - token));
        *token = file.identity.st_mode ? '1' : '0';
        site->is_rewritten = true;
    }
    site->directive.operand = condition;
    return SMF_OK;
}

static smf_status add_site(smf_resolution *in, size_t file, const smf_directive *directive) {
    smf_site *site =
        SMF_APPEND(in->search.arena, in->sites, in->site_count, {.directive = *directive, .file = file});
    SMF_TRY(smf_arena_status(in->search.arena, in->search.error));
    if (is_condition(site))
        return answer_literal_probes(in, site);
    site->is_literal = smf_header_name_length(directive->operand) > 0;
    return site->is_literal ? resolve_literal_include(in, site) : SMF_OK;
}

static smf_status read_text(const smf_search *search, size_t file, char **text) {
    if (file > 0 || !search->request->text)
        return smf_source_read((smf_source){.name = search->files[file].path}, "CUDA source",
                               SMF_LIMIT_SOURCE_FILE_BYTES, text, search->error);
    *text = strdup(search->request->text);
    return *text ? SMF_OK : SMF_FAIL_MEMORY(search->error);
}

static smf_status read_next_file(smf_resolution *in) {
    smf_search *search = &in->search;
    size_t file = in->text_count;
    char **texts = smf_arena_grow(search->arena, in->texts, file, sizeof *texts);
    SMF_TRY(smf_arena_status(search->arena, search->error));
    in->texts = texts;
    SMF_TRY(read_text(search, file, &texts[file]));
    in->text_count++;
    SMF_TRY(
        smf_source_costs_add(search->costs, strlen(texts[file]), search->files[file].name, search->error));
    smf_directive directive;
    for (const char *at = texts[file]; smf_directive_next(&at, search->arena, &directive);) {
        if (directive.kind == SMF_DIRECTIVE_DEFINE)
            smf_macros_add(&in->macros, directive.operand, search->arena);
        else
            SMF_TRY(add_site(in, file, &directive));
    }
    return smf_arena_status(search->arena, search->error);
}

static smf_status add_alias(smf_resolution *in, smf_site *site, const char *header) {
    smf_located file;
    SMF_TRY(locate(in, site, header, false, &file));
    smf_alias alias = {.name = bare_name(in, header),
                       .site = (size_t)(site - in->sites),
                       .exists = file.identity.st_mode != 0};
    if (alias.exists) {
        alias.device = file.identity.st_dev;
        alias.inode = file.identity.st_ino;
    }
    if (alias.exists && !is_condition(site)) {
        size_t index = 0;
        SMF_TRY(smf_search_add(&in->search, &file, &index));
        alias.target = in->search.files[index].name;
    }
    SMF_APPEND(in->search.arena, in->aliases, in->alias_count, alias);
    return smf_arena_status(in->search.arena, in->search.error);
}

static smf_status follow_macros(smf_resolution *in, smf_site *site, smf_arena *scratch) {
    smf_expansion expansion = {.macros = &in->macros, .arena = scratch};
    if (is_condition(site))
        smf_expand_probes(&expansion, site->directive.operand);
    else
        smf_expand_header(&expansion, site->directive.operand);
    SMF_TRY(smf_arena_status(scratch, in->search.error));
    SMF_TRY(smf_search_count(&in->search, (expansion.steps + expansion.identifiers.count) / 4));
    smf_strings_add_all(&in->consulted, in->search.arena, &expansion.identifiers);
    if (expansion.is_unknown || site->directive.kind == SMF_DIRECTIVE_INCLUDE_NEXT)
        site->refusal =
            "cannot tell which header this names; write the name out, or in a macro without parameters";
    for (size_t i = 0; !site->refusal && i < expansion.headers.count; i++)
        SMF_TRY(add_alias(in, site, expansion.headers.items[i]));
    return SMF_OK;
}

/* Reads the files that are new. Their macros may change what any directive names, so all are followed anew.
 */
static smf_status run_round(smf_resolution *in) {
    while (in->text_count < in->search.count)
        SMF_TRY(read_next_file(in));
    smf_macros_index(&in->macros);
    in->aliases = NULL;
    in->alias_count = 0;
    for (size_t i = 0; i < in->site_count; i++) {
        SMF_SCOPED_ARENA(scratch);
        if (!in->sites[i].is_literal)
            SMF_TRY(follow_macros(in, &in->sites[i], &scratch));
    }
    return SMF_OK;
}

/* By name, with one that is included first. */
static int compare_aliases(const void *a, const void *b) {
    const smf_alias *first = a, *second = b;
    int order = strcmp(first->name, second->name);
    return order ? order : !first->target - !second->target;
}

static bool means_file(const smf_alias *alias, bool exists, dev_t device, ino_t inode) {
    return alias->exists == exists && alias->device == device && alias->inode == inode;
}

/* The compiler has one file for a name, wherever it stands. Returns whether these uses of one name need a new
 * file. */
static bool settle_name(smf_resolution *in, const smf_alias *uses, size_t count) {
    const smf_found_file *named = smf_search_named(&in->search, uses->name);
    bool agree = true;
    for (size_t i = 0; i < count; i++)
        agree &= means_file(&uses[i], uses->exists, uses->device, uses->inode);
    for (size_t i = 0; i < count; i++)
        if (named ? !means_file(&uses[i], true, named->device, named->inode) : !agree)
            in->sites[uses[i].site].refusal =
                "a macro here gives a header's name that means another file elsewhere; write the name out";
    return !named && agree && uses->exists;
}

static void settle_aliases(smf_resolution *in) {
    if (in->alias_count > 0)
        qsort(in->aliases, in->alias_count, sizeof *in->aliases, compare_aliases);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < in->alias_count; first = end) {
        while (end < in->alias_count && strcmp(in->aliases[end].name, in->aliases[first].name) == 0)
            end++;
        if (settle_name(in, &in->aliases[first], end - first))
            in->aliases[kept++] = in->aliases[first];
    }
    in->alias_count = kept;
}

static void add_define(smf_resolution *in, const char *define) {
    size_t name = strcspn(define, "=");
    smf_macros_add(&in->macros,
                   smf_arena_printf(in->search.arena, "%.*s %s", (int)name, define,
                                    define[name] ? define + name + 1 : "1"),
                   in->search.arena);
}

smf_status smf_resolve(smf_resolution *in) {
    const smf_source_request *request = in->search.request;
    SMF_TRY(smf_search_start(&in->search));
    for (size_t i = 0; i < request->defines.count; i++)
        add_define(in, request->defines.items[i]);
    for (int round = 0; in->text_count < in->search.count; round++) {
        if (round == MAX_ROUNDS)
            return SMF_FAIL(in->search.error, SMF_ERROR_INPUT,
                            "%s reaches headers through macros more than the limit of %d levels deep; write "
                            "their names out",
                            request->path, MAX_ROUNDS);
        SMF_TRY(run_round(in));
    }
    settle_aliases(in);
    smf_macros_list_probing(&in->macros, &in->consulted, in->search.arena);
    return smf_arena_status(in->search.arena, in->search.error);
}

void smf_resolution_release(smf_resolution *in) {
    for (size_t i = 0; i < in->text_count; i++)
        free(in->texts[i]);
}

#include "config/custom/kernel.h"

#include "base/text.h"
#include "config/config.h"
#include "config/digest.h"
#include "config/document/document.h"
#include "config/limits.h"
#include "config/targets.h"
#include "device/requirements.h"

#include <limits.h>
#include <string.h>
#include <xxhash.h>

static size_t identifier_length(const char *text) {
    return *text >= '0' && *text <= '9' ? 0 : strspn(text, SMF_IDENTIFIER_CHARACTERS);
}

/* Each becomes one option of the compiler, and one line of its input. */
static smf_status check_define(const char *define, smf_status failure, smf_error *error) {
    size_t name = identifier_length(define), length = name;
    while ((unsigned char)define[length] >= ' ')
        length++;
    if (name > 0 && (!define[name] || define[name] == '=') && !define[length] && define[length - 1] != '\\' &&
        length <= SMF_LIMIT_DEFINE_BYTES)
        return SMF_OK;
    return SMF_FAIL(error, failure,
                    "'%s' cannot be defined; give a C identifier, and a value on one line of up to %d bytes",
                    smf_shown(define).text, SMF_LIMIT_DEFINE_BYTES);
}

static smf_status check_list(const char *name, const char *const *items, size_t count, smf_status failure,
                             smf_error *error) {
    if (count > SMF_LIMIT_LIST_ITEMS)
        return SMF_FAIL(error, failure, "it has %zu %s, more than the limit of %d; list fewer", count, name,
                        SMF_LIMIT_LIST_ITEMS);
    for (size_t i = 0; i < count; i++)
        if (!items || !items[i] || !*items[i])
            return SMF_FAIL(error, failure, "item %zu of its %s is missing or empty", i + 1, name);
    return SMF_OK;
}

static smf_status check_desc(const smf_custom_kernel_desc *desc, const char *entry, smf_status failure,
                             smf_error *error) {
    if (!desc->source_path || !*desc->source_path || strlen(desc->source_path) >= PATH_MAX)
        return SMF_FAIL(error, failure, "it needs a source: the path of a CUDA file");
    size_t length = identifier_length(entry);
    if (length == 0 || entry[length] || length > SMF_LIMIT_NAME_BYTES)
        return SMF_FAIL(error, failure,
                        "'%s' cannot be an entry point; set entry to the name of an extern \"C\" __global__ "
                        "function, of up to %d bytes",
                        smf_shown(entry).text, SMF_LIMIT_NAME_BYTES);
    if (desc->shared_bytes > SMF_LIMIT_SHARED_BYTES)
        return SMF_FAIL(error, failure, "shared_bytes is %zu, past the limit of %d", desc->shared_bytes,
                        SMF_LIMIT_SHARED_BYTES);
    SMF_TRY(check_list("include folders", desc->include_folders, desc->include_folder_count, failure, error));
    SMF_TRY(check_list("defines", desc->defines, desc->define_count, failure, error));
    for (size_t i = 0; i < desc->define_count; i++)
        SMF_TRY(check_define(desc->defines[i], failure, error));
    return SMF_OK;
}

/* Of those that define one name, the last counts. */
static smf_strings last_defines(const smf_custom_kernel_desc *desc, smf_arena *arena) {
    uint64_t hashes[SMF_LIMIT_LIST_ITEMS];
    for (size_t i = 0; i < desc->define_count; i++)
        hashes[i] = XXH3_64bits(desc->defines[i], strcspn(desc->defines[i], "="));
    smf_strings kept = {0};
    for (size_t i = 0; i < desc->define_count; i++) {
        size_t later = i + 1;
        while (later < desc->define_count && hashes[later] != hashes[i])
            later++;
        if (later == desc->define_count)
            smf_strings_add(&kept, arena, "%s", desc->defines[i]);
    }
    return kept;
}

static smf_status read_targets(const char *list, const char *folder, smf_alternative *alternative,
                               size_t *entries, smf_status failure, smf_error *error) {
    smf_targets targets = {0};
    if (list && *list)
        SMF_TRY(smf_targets_parse(&targets, list, folder, error));
    *entries += targets.entries_read;
    if (*entries > SMF_LIMIT_KERNEL_TARGETS)
        return SMF_FAIL(error, failure,
                        "the kernels' targets have more than the limit of %d entries in all; name families, "
                        "or use require",
                        SMF_LIMIT_KERNEL_TARGETS);
    if (targets.is_current)
        return SMF_FAIL(
            error, failure,
            "its targets name architectures, such as sm_90; it applies whenever 'current' is one");
    if (targets.has_cpu)
        return SMF_FAIL(error, failure, "CUDA code cannot run on the CPU; take cpu out of its targets");
    for (size_t i = 0; i < targets.count; i++)
        alternative->targets[alternative->target_count++] = targets.items[i].cc;
    return SMF_OK;
}

static bool have_same_headers(const smf_alternative *loaded, const smf_alternative *other) {
    const smf_sources *sources = smf_sources_of(loaded->files);
    bool same_defines = loaded->defines.count == other->defines.count;
    for (size_t i = 0; same_defines && i < other->defines.count; i++)
        same_defines = strcmp(loaded->defines.items[i], other->defines.items[i]) == 0;
    return same_defines || (!smf_sources_depend_on(sources, &loaded->defines) &&
                            !smf_sources_depend_on(sources, &other->defines));
}

/* A profile is read at one moment, so its kernels may share the files of one source, and the toolkit's
 * headers run to megabytes. A call reads anew, since the files may have changed. */
static smf_status load_files(smf_alternatives *list, const smf_custom_kernel_desc *desc, const char *folder,
                             smf_alternative *alternative, smf_arena *arena, smf_error *error) {
    alternative->source_key = folder ? smf_source_digest(desc) : 0;
    for (size_t i = 0; alternative->source_key && i < list->count; i++) {
        if (list->items[i].source_key == alternative->source_key &&
            have_same_headers(&list->items[i], alternative)) {
            alternative->files = list->items[i].files;
            alternative->files_digest = list->items[i].files_digest;
            return SMF_OK;
        }
    }
    smf_source_request request = {
        .folder = folder ? folder : "",
        .path = desc->source_path,
        .text = desc->source_text,
        .include_folders = {(const char **)desc->include_folders, desc->include_folder_count},
        .defines = alternative->defines};
    const smf_sources *sources = NULL;
    SMF_TRY(smf_sources_load(&request, &list->costs, arena, &sources, error));
    alternative->files = sources->files;
    alternative->files_digest = smf_files_digest(alternative->files);
    return SMF_OK;
}

static smf_status add(smf_alternatives *list, const smf_custom_kernel_desc *desc, const char *folder,
                      smf_status failure, smf_arena *arena, smf_error *error) {
    const char *entry = desc->entry ? desc->entry : desc->name, *require = desc->require ? desc->require : "";
    smf_requirements requirements;
    SMF_TRY(check_desc(desc, entry, failure, error));
    SMF_TRY(smf_requirements_parse(require, &requirements, error));
    smf_alternative alternative = {
        .name = smf_arena_strdup(arena, desc->name),
        .entry = smf_arena_strdup(arena, entry),
        .require = smf_arena_strdup(arena, require),
        .defines = last_defines(desc, arena),
        .shared_bytes = (int32_t)desc->shared_bytes,
        .architecture_specific = desc->architecture_specific ||
                                 (requirements.features & (SMF_FEATURE_WGMMA | SMF_FEATURE_TCGEN05)),
    };
    smf_alternatives grown = *list;
    SMF_TRY(read_targets(desc->targets, folder ? folder : "", &alternative, &grown.target_entries, failure,
                         error));
    for (size_t i = 0; i < alternative.defines.count; i++)
        SMF_TRY(
            smf_source_costs_add(&grown.costs, strlen(alternative.defines.items[i]), "its defines", error));
    SMF_TRY(load_files(&grown, desc, folder, &alternative, arena, error));

    grown.items = smf_arena_grow(arena, list->items, list->count, sizeof *list->items);
    SMF_TRY(smf_arena_status(arena, error));
    grown.items[grown.count++] = alternative;
    *list = grown;
    return SMF_OK;
}

smf_status smf_alternatives_add(smf_alternatives *list, const smf_custom_kernel_desc *desc,
                                const char *folder, smf_arena *arena, smf_error *error) {
    smf_status failure = folder ? SMF_ERROR_INPUT : SMF_ERROR_ARGUMENT;
    SMF_TRY(smf_name_check(desc->name, "a kernel", failure, error));
    if (list->count == SMF_LIMIT_ALTERNATIVES)
        return SMF_FAIL(error, failure,
                        "more than the limit of %d kernels and alternatives; split the profile",
                        SMF_LIMIT_ALTERNATIVES);
    smf_status status = add(list, desc, folder, failure, arena, error);
    return smf_prefix_failure(status, error, "kernel %s: ", desc->name);
}

static const smf_embedded_file *copy_files(const smf_embedded_file *files, smf_arena *arena) {
    const smf_sources *copy = smf_sources_copy(smf_sources_of(files), arena);
    return copy ? copy->files : NULL;
}

smf_alternatives smf_alternatives_copy(const smf_alternatives *list, smf_arena *arena) {
    smf_alternatives copy = {.items = smf_arena_copy(arena, list->items, list->count, sizeof *list->items)};
    for (; copy.items && copy.count < list->count; copy.count++) {
        smf_alternative *item = &copy.items[copy.count];
        item->name = smf_arena_strdup(arena, item->name);
        item->entry = smf_arena_strdup(arena, item->entry);
        item->require = smf_arena_strdup(arena, item->require);
        size_t first = 0;
        while (list->items[first].files != item->files)
            first++;
        item->files = first < copy.count ? copy.items[first].files : copy_files(item->files, arena);
        item->defines = (smf_strings){0};
        smf_strings_add_all(&item->defines, arena, &list->items[copy.count].defines);
    }
    return copy;
}

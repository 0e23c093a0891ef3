/* kernel = {name, options, alternatives: [{options}]}. An alternative starts from its kernel's options. */
#include "config/limits.h"
#include "config/profile/reader.h"

#include <string.h>

struct smf_kernel_draft {
    smf_custom_kernel_desc desc;
    smf_strings defines, include_folders;
    const smf_node *alternatives;
    smf_arena *arena;
};

static smf_status read_source(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_text(value, &in->kernel->desc.source_path, in->error);
}

static smf_status read_entry(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_text(value, &in->kernel->desc.entry, in->error);
}

static smf_status append_text(const smf_profile_reader *in, const smf_node *item, smf_strings *list) {
    const char *text = "";
    SMF_TRY(smf_node_text(item, &text, in->error));
    smf_strings_add(list, in->kernel->arena, "%s", text);
    return SMF_OK;
}

static smf_status read_define(const smf_profile_reader *in, const smf_node *item) {
    return append_text(in, item, &in->kernel->defines);
}

/* defines = {NAME: value | null} | ["NAME=value"] */
static smf_status read_defines(const smf_profile_reader *in, const smf_node *value) {
    if (value->kind != SMF_NODE_MAP)
        return smf_read_each(in, value, SMF_LIMIT_LIST_ITEMS, read_define);
    for (const smf_node *member = value->items; member < value->items + value->count; member++) {
        const char *text = NULL;
        if (member->kind != SMF_NODE_NULL)
            SMF_TRY(smf_node_text(member, &text, in->error));
        smf_strings_add(&in->kernel->defines, in->kernel->arena, "%s%s%s", member->key, text ? "=" : "",
                        text ? text : "");
    }
    return SMF_OK;
}

static smf_status read_include_folder(const smf_profile_reader *in, const smf_node *item) {
    return append_text(in, item, &in->kernel->include_folders);
}

static smf_status read_include(const smf_profile_reader *in, const smf_node *value) {
    return smf_read_each(in, value, SMF_LIMIT_LIST_ITEMS, read_include_folder);
}

static smf_status join_text(const smf_profile_reader *in, const smf_node *item, const char **list) {
    const char *text = "";
    SMF_TRY(smf_read_short_text(in, item, &text));
    *list = *list ? smf_arena_printf(in->kernel->arena, "%s, %s", *list, text) : text;
    return SMF_OK;
}

static smf_status read_requirement(const smf_profile_reader *in, const smf_node *item) {
    return join_text(in, item, &in->kernel->desc.require);
}

static smf_status read_require(const smf_profile_reader *in, const smf_node *value) {
    return smf_read_each(in, value, SMF_LIMIT_KERNEL_CONDITIONS, read_requirement);
}

static smf_status read_target(const smf_profile_reader *in, const smf_node *item) {
    return join_text(in, item, &in->kernel->desc.targets);
}

static smf_status read_targets(const smf_profile_reader *in, const smf_node *value) {
    in->kernel->desc.targets = NULL;
    return smf_read_each(in, value, SMF_LIMIT_KERNEL_CONDITIONS, read_target);
}

static smf_status read_shared_bytes(const smf_profile_reader *in, const smf_node *value) {
    int64_t bytes = 0;
    SMF_TRY(smf_node_integer(value, 0, SMF_LIMIT_SHARED_BYTES, &bytes, in->error));
    in->kernel->desc.shared_bytes = (size_t)bytes;
    return SMF_OK;
}

static smf_status read_architecture_specific(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_bool(value, &in->kernel->desc.architecture_specific, in->error);
}

static const smf_key option_keys[] = {
    {"source", read_source, "file path src sources"},
    {"entry", read_entry, "entry_point entry_points function symbol"},
    {"defines", read_defines, "macros definitions"},
    {"include", read_include, "include_dirs include_paths headers"},
    {"require", read_require, "requirements capabilities"},
    {"targets", read_targets, "arch archs architectures"},
    {"shared_bytes", read_shared_bytes, "shared_memory smem"},
    {"architecture_specific", read_architecture_specific, NULL},
    {0},
};

static smf_status add_draft(const smf_profile_reader *in, smf_location at) {
    smf_config *config = in->config;
    smf_custom_kernel_desc desc = in->kernel->desc;
    desc.defines = in->kernel->defines.items;
    desc.define_count = in->kernel->defines.count;
    desc.include_folders = in->kernel->include_folders.items;
    desc.include_folder_count = in->kernel->include_folders.count;
    SMF_TRY(smf_arena_status(in->kernel->arena, in->error));
    smf_status status =
        smf_alternatives_add(&config->custom_kernels, &desc, in->folder, &config->arena, in->error);
    return smf_locate(at, status, in->error);
}

static smf_status read_alternative(const smf_profile_reader *outer, const smf_node *item) {
    SMF_SCOPED_ARENA(scratch);
    struct smf_kernel_draft draft = {.desc = outer->kernel->desc, .arena = &scratch};
    smf_strings_add_all(&draft.defines, &scratch, &outer->kernel->defines);
    smf_strings_add_all(&draft.include_folders, &scratch, &outer->kernel->include_folders);
    smf_profile_reader in = *outer;
    in.kernel = &draft;
    smf_node named = *item;
    named.key = "an alternative";
    SMF_TRY(smf_read_keys(&in, &named, option_keys, NULL));
    return add_draft(&in, item->at);
}

static smf_status read_name(const smf_profile_reader *in, const smf_node *value) {
    const smf_alternatives *earlier = &in->config->custom_kernels;
    SMF_TRY(smf_node_text(value, &in->kernel->desc.name, in->error));
    for (size_t i = 0; i < earlier->count; i++)
        if (strcmp(earlier->items[i].name, in->kernel->desc.name) == 0)
            return SMF_FAIL_AT(in->error, value->at,
                               "there is already a kernel named '%s'; rename one, or list both under its "
                               "alternatives",
                               earlier->items[i].name);
    return SMF_OK;
}

/* Remembers the alternatives, which are read after the kernel's other keys whatever their order. */
static smf_status note_alternatives(const smf_profile_reader *in, const smf_node *value) {
    if (smf_node_length(value) == 0)
        return SMF_FAIL_AT(in->error, value->key_at, "alternatives is empty; list some, or remove the key");
    in->kernel->alternatives = value;
    return SMF_OK;
}

static smf_status read_kernel(const smf_profile_reader *outer, const smf_node *item) {
    static const smf_key keys[] = {
        {"name", read_name, "id"}, {"alternatives", note_alternatives, "variants"}, {0}};
    SMF_SCOPED_ARENA(scratch);
    struct smf_kernel_draft draft = {.arena = &scratch};
    smf_profile_reader in = *outer;
    in.kernel = &draft;
    smf_node named = *item;
    named.key = "a kernel";
    for (smf_op_kind kind = SMF_OP_GEMM; smf_kind_of(kind); kind++)
        if (smf_node_find(item, smf_op_kind_name(kind)))
            return SMF_FAIL_AT(in.error, item->at,
                               "kernels lists your own CUDA sources; put this operation under ops");
    SMF_TRY(smf_read_keys(&in, &named, keys, option_keys));
    SMF_TRY(smf_arena_status(&scratch, in.error));
    return draft.alternatives
               ? smf_read_each(&in, draft.alternatives, SMF_LIMIT_ALTERNATIVES, read_alternative)
               : add_draft(&in, item->at);
}

smf_status smf_read_kernels(const smf_profile_reader *in, const smf_node *list) {
    return smf_read_each(in, list, SMF_LIMIT_ALTERNATIVES, read_kernel);
}

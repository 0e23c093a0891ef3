#include "config/model/quantisation/spellings.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "target/spelling.h"

#include <string.h>

static const char *const nestings[] = {
    [SMF_NESTING_INSIDE] = "model.language_model.",
    [SMF_NESTING_BESIDE] = "language_model.model.",
    [SMF_NESTING_FLAT] = "model.",
    [SMF_NESTING_TEXT] = "model.text_model.",
};

/* A module's last name, the one that transformers now gives it, and that of the module it is fused into. */
static const struct {
    const char *stored, *current, *fused;
} projections[] = {
    {"q_proj", "q_proj", "qkv_proj"},
    {"k_proj", "k_proj", "qkv_proj"},
    {"v_proj", "v_proj", "qkv_proj"},
    {"gate_proj", "gate_proj", "gate_up_proj"},
    {"up_proj", "up_proj", "gate_up_proj"},
    {"w1", "gate_proj", "gate_up_proj"},
    {"w3", "up_proj", "gate_up_proj"},
    {"w2", "down_proj", "down_proj"},
    {"q_a_proj", "q_a_proj", "fused_qkv_a_proj"},
    {"kv_a_proj_with_mqa", "kv_a_proj_with_mqa", "fused_qkv_a_proj"},
    {"in_proj_qkv", "in_proj_qkv", "in_proj_qkvz"},
    {"in_proj_z", "in_proj_z", "in_proj_qkvz"},
    {"in_proj_b", "in_proj_b", "in_proj_ba"},
    {"in_proj_a", "in_proj_a", "in_proj_ba"},
};

/* The rest of the text after the prefix, or NULL. */
static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const char *last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static bool has_index(const char *name) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (dot[1] >= '0' && dot[1] <= '9')
            return true;
    return false;
}

/* Adds the prefix, so many bytes of the name, and the ending. */
static void add(smf_module_names *names, smf_nesting nesting, const char *prefix, const char *name,
                size_t length, const char *ending, const char *required_word) {
    smf_spelling *spelling = &names->items[names->count++];
    spelling->nesting = nesting;
    spelling->required_word = required_word;
    smf_format(spelling->text, sizeof spelling->text, "%s%.*s%s", prefix, (int)length, name, ending);
}

static void add_whole(smf_module_names *names, smf_nesting nesting, const char *prefix, const char *name) {
    add(names, nesting, prefix, name, strlen(name), "", NULL);
}

/* Adds a layer's module by its own name, and by those of the fused or stacked module that holds it. */
static void add_with_holders(smf_module_names *names, smf_nesting nesting, const char *prefix,
                             const char *name) {
    static const char experts[] = ".experts.", old_block[] = ".block_sparse_moe.";
    const char *last = last_part(name), *current = last, *fused = NULL;
    for (size_t i = 0; i < SMF_COUNT_OF(projections); i++) {
        if (strcmp(last, projections[i].stored) == 0) {
            current = projections[i].current;
            fused = projections[i].fused;
        }
    }
    add_whole(names, nesting, prefix, name);
    const char *stack = strstr(name, experts), *block = strstr(name, old_block);
    if (stack) {
        size_t length = (size_t)(stack - name) + strlen(experts);
        add(names, nesting, prefix, name, length - 1, "", "experts");
        add(names, nesting, prefix, name, length, fused ? fused : last, fused ? fused : last);
    } else if (fused) {
        add(names, nesting, prefix, name, (size_t)(last - name), fused, fused);
    }
    if (block) {
        char ending[sizeof names->items->text];
        const char *middle = block + strlen(old_block);
        smf_format(ending, sizeof ending, ".mlp.%.*s%s", (int)(last - middle), middle, current);
        add(names, nesting, prefix, name, (size_t)(block - name), ending, "mlp");
    }
}

static smf_module_role role_of(const char *name) {
    const char *last = last_part(name);
    if (!has_index(name))
        return smf_lists_word("lm_head embed_out decoder", last) ? SMF_ROLE_HEAD : SMF_ROLE_OUTSIDE;
    if (smf_lists_word("gate router shared_expert_gate weights_proj", last) || strstr(name, ".router."))
        return SMF_ROLE_ROUTER;
    return strstr(name, ".experts") || strstr(name, ".block_sparse_moe.") ? SMF_ROLE_EXPERT : SMF_ROLE_LAYER;
}

static void spell_multimodal(const char *name, smf_module_names *names) {
    for (size_t given = SMF_NESTING_INSIDE; given < SMF_COUNT_OF(nestings); given++) {
        const char *rest = after(name, nestings[given]);
        if (!rest || (given == SMF_NESTING_FLAT && !after(rest, "layers.") && !after(rest, "per_layer_")))
            continue;
        for (size_t i = SMF_NESTING_INSIDE; i < SMF_COUNT_OF(nestings); i++)
            add_with_holders(names, (smf_nesting)i, nestings[i], rest);
        return;
    }
    if (names->role == SMF_ROLE_HEAD) {
        add_whole(names, SMF_NESTING_ANY, "", last_part(name));
        add_whole(names, SMF_NESTING_BESIDE, "language_model.", last_part(name));
        return;
    }
    /* The towers moved into model at the same time as the language model. */
    const char *tower = after(name, "model.") ? after(name, "model.") : name;
    names->role = SMF_ROLE_OUTSIDE;
    add_whole(names, SMF_NESTING_INSIDE, "model.", tower);
    add_whole(names, SMF_NESTING_BESIDE, "", tower);
}

void smf_spell_module(const char *name, smf_model_shell shell, smf_module_names *names) {
    static const char *const bodies[] = {"model.", "transformer.", "gpt_neox.", "bert.", "roberta."};
    names->count = 0;
    names->role = role_of(name);
    if (shell == SMF_SHELL_MULTIMODAL) {
        spell_multimodal(name, names);
        return;
    }
    add_with_holders(names, SMF_NESTING_ANY, "", name);
    /* Nemotron stores its layers under backbone, which transformers renames as it loads. */
    if (after(name, "backbone."))
        add_with_holders(names, SMF_NESTING_ANY, "model.", after(name, "backbone."));
    else if (after(name, "model.") && strstr(name, ".mixer."))
        add_with_holders(names, SMF_NESTING_ANY, "backbone.", after(name, "model."));
    /* GPT-NeoX stores its head as embed_out, which transformers renames as it loads. */
    if (strcmp(name, "embed_out") == 0)
        add_whole(names, SMF_NESTING_ANY, "", "lm_head");
    else if (strcmp(name, "lm_head") == 0)
        add(names, SMF_NESTING_ANY, "", "", 0, "embed_out", "embed_out");
    for (size_t i = 0; shell == SMF_SHELL_BARE && i < SMF_COUNT_OF(bodies); i++)
        if (after(name, bodies[i]))
            add_with_holders(names, SMF_NESTING_ANY, "", after(name, bodies[i]));
}

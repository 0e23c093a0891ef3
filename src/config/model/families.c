/* The table of families. A row gives the keys of a family's config, and what transformers assumes without
 * them. */
#include "config/model/families.h"

#include "base/arithmetic.h"
#include "config/model/keys.h"
#include "target/spelling.h"

#include <string.h>

enum {
    GATED = SMF_FAMILY_GATED,
    QWEN = SMF_FAMILY_GATED | SMF_FAMILY_WINDOW_SWITCH,
    MULTI = SMF_FAMILY_GATED | SMF_FAMILY_NESTED, /* multimodal */
    ADOPTED = SMF_FAMILY_ADOPTED,
    BF16 = SMF_FAMILY_BF16,
    NO_F16 = SMF_FAMILY_UNSTABLE_IN_F16,
    MAMBA = SMF_FAMILY_MAMBA,
    NOPE = SMF_FAMILY_ROTARY_SWITCH,
    GLM_INDEXER = SMF_FAMILY_SHARES_INDICES | SMF_FAMILY_INTERLEAVED_INDEXER,
    GEMMA4 = MULTI | NO_F16 | SMF_FAMILY_HEADS_BY_LAYER,
};

enum {
    ALWAYS = SMF_ROUTER_NORMALIZES,
    ASKED = SMF_ROUTER_NORMALIZE_KEY,
    USUALLY = ALWAYS | ASKED,
    GREEDY = SMF_ROUTER_METHOD_KEY,
    GATED_SHARED = SMF_ROUTER_SHARED_GATE,
    BESIDE_MLP = SMF_ROUTER_BESIDE_MLP,
    SPARSE_STEP = SMF_ROUTER_SPARSE_STEP,
    LISTED_DENSE = SMF_ROUTER_MLP_LAYER_TYPES,
    LISTED_SPARSE = SMF_ROUTER_MOE_LAYERS,
};

#define EXPERTS(count, width, top_k) [SMF_DIM_EXPERTS] = (count), (width), (top_k)
#define SHARED_WIDTH(width) [SMF_DIM_SHARED_WIDTH] = (width)
#define SHARED_EXPERTS(count, dense_layers) [SMF_DIM_SHARED_EXPERTS] = (count), (dense_layers)
#define GROUPS(count, top) [SMF_DIM_GROUPS] = (count), (top)
#define LATENT(q_rank, rank, nope, rope, value) [SMF_DIM_Q_RANK] = (q_rank), (rank), (nope), (rope), (value)
#define INDEXER(heads, head_dim, top_k) [SMF_DIM_INDEX_HEADS] = (heads), (head_dim), (top_k)
#define RECURRENT(heads, key_heads, key_dim, value_dim, taps)                                                \
    [SMF_DIM_STATE_HEADS] = (heads), (key_heads), (key_dim), (value_dim), (taps)

/* clang-format off */
static const smf_family families[] = {
    /* types; keys, traits, the layers' rule, row operations; hidden, heads, KV heads, head size, MLP, vocabulary, layers, context, window, the rule's n */
    {"llama",             llama_keys,     GATED,                  SMF_NO_SLIDING,           SMF_LIKE_LLAMA,      {4096, 32,  0,  0,   11008, 32000,  32, 2048}, .adjust = NULL},
    {"smollm3",           smollm_keys,    QWEN,                   SMF_SLIDING_NO_ROTARY,    SMF_LIKE_LLAMA,      {2048, 16,  4,  0,   11008, 128256, 36, 32768,   0,    4}, .adjust = NULL},
    {"llama4 llama4_text",
                          llama4_keys,    MULTI,                  SMF_CHUNKS_WITH_ROTARY,   SMF_LIKE_LLAMA4,     {5120, 40,  8,  128, 16384, 202048, 48, 131072,  8192, 4,
                          EXPERTS(16, 8192, 1), SHARED_WIDTH(8192)}, .router = {SMF_SCORING_TOP_SIGMOID, LISTED_SPARSE}},
    {"mistral ministral", llama_keys,     GATED,                  SMF_SLIDING_FROM_N,       SMF_LIKE_LLAMA,      {4096, 32,  8,  0,   14336, 32000,  32, 131072,  4096}, .adjust = NULL},
    {"ministral3",        llama_keys,     GATED,                  SMF_SLIDING_ALL,          SMF_LIKE_MIXTRAL,    {4096, 32,  8,  128, 14336, 131072, 34, 262144}, .adjust = NULL},
    {"mistral4",          deepseek_keys,  GATED,                  SMF_NO_SLIDING,           SMF_LIKE_LATENT,     {4096, 32,  0,  0,   12288, 131072, 36, 1048576,
                          EXPERTS(128, 2048, 4), SHARED_EXPERTS(1, 0), GROUPS(1, 1), LATENT(1024, 256, 64, 64, 128)}, .router = {SMF_SCORING_SOFTMAX, USUALLY, 1}, .adjust = smf_adjust_mistral4},
    {"mixtral",           mixtral_keys,   GATED,                  SMF_SLIDING_ALL,          SMF_LIKE_MIXTRAL,    {4096, 32,  8,  0,   14336, 32000,  32, 131072,
                          EXPERTS(8, 0, 2)}, .router = {SMF_SCORING_SOFTMAX, ALWAYS}},
    {"minimax_m2",        mixtral_keys,   GATED | ADOPTED | BF16, SMF_NO_SLIDING,           SMF_LIKE_MINIMAX,    {3072, 48,  8,  128, 1536,  200064, 62, 196608,
                          EXPERTS(256, 0, 8)}, .router = {SMF_SCORING_SIGMOID, ALWAYS}},
    {"qwen2",             qwen_keys,      QWEN,                   SMF_SLIDING_FROM_N,       SMF_LIKE_LLAMA,      {4096, 32,  32, 0,   22016, 151936, 32, 32768,   4096, 28}, .adjust = NULL},
    {"qwen2_moe",         qwen2moe_keys,  QWEN,                   SMF_SLIDING_EVEN_BELOW_N, SMF_LIKE_LLAMA,      {2048, 16,  16, 0,   5632,  151936, 24, 32768,   4096, 28,
                          EXPERTS(60, 1408, 4), SHARED_WIDTH(5632)}, .router = {SMF_SCORING_SOFTMAX, ASKED | GATED_SHARED | SPARSE_STEP}},
    {"qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text",
                          qwen_keys,      QWEN,                   SMF_SLIDING_FROM_N,       SMF_LIKE_MIXTRAL,    {8192, 64,  8,  0,   29568, 152064, 80, 32768,   4096, 80}, .adjust = NULL},
    {"qwen3",             qwen_keys,      QWEN,                   SMF_SLIDING_FROM_N,       SMF_LIKE_QWEN3,      {4096, 32,  32, 128, 22016, 151936, 32, 32768,   4096, 28}, .adjust = NULL},
    {"qwen3_moe",         qwen3moe_keys,  QWEN,                   SMF_SLIDING_ALL,          SMF_LIKE_QWEN3,      {2048, 32,  4,  0,   6144,  151936, 24, 32768,   4096,
                          EXPERTS(128, 768, 8)}, .router = {SMF_SCORING_SOFTMAX, ASKED | SPARSE_STEP}},
    {"qwen3_vl qwen3_vl_text",
                          llama_keys,     MULTI,                  SMF_NO_SLIDING,           SMF_LIKE_QWEN3,      {4096, 32,  32, 128, 22016, 151936, 32, 128000}, .adjust = NULL},
    {"qwen3_vl_moe qwen3_vl_moe_text",
                          qwen3moe_keys,  MULTI,                  SMF_NO_SLIDING,           SMF_LIKE_QWEN3,      {2048, 16,  16, 0,   5632,  151936, 24, 128000,
                          EXPERTS(60, 1408, 4)}, .router = {SMF_SCORING_SOFTMAX, ALWAYS | SPARSE_STEP}},
    {"qwen3_next",        qwen_next_keys, GATED,                  SMF_RECURRENT_BUT_NTH,    SMF_LIKE_QWEN3_NEXT, {2048, 16,  2,  256, 5632,  151936, 48, 32768,   0,    4,
                          EXPERTS(512, 512, 10), SHARED_WIDTH(512), RECURRENT(32, 16, 128, 128, 4)}, .router = {SMF_SCORING_SOFTMAX, USUALLY | GATED_SHARED | SPARSE_STEP}, .adjust = smf_adjust_hybrid_qwen},
    {"qwen3_5 qwen3_5_text",
                          qwen3_5_keys,   MULTI,                  SMF_RECURRENT_BUT_NTH,    SMF_LIKE_QWEN3_NEXT, {4096, 16,  4,  256, 12288, 248320, 32, 32768,   0,    4,
                          RECURRENT(32, 16, 128, 128, 4)}, .adjust = smf_adjust_hybrid_qwen},
    {"qwen3_5_moe qwen3_5_moe_text",
                          qwen_next_keys, MULTI,                  SMF_RECURRENT_BUT_NTH,    SMF_LIKE_QWEN3_NEXT, {2048, 16,  2,  256, 0,     248320, 40, 32768,   0,    4,
                          EXPERTS(256, 512, 8), SHARED_WIDTH(512), RECURRENT(32, 16, 128, 128, 4)}, .router = {SMF_SCORING_SOFTMAX, ALWAYS | GATED_SHARED}, .adjust = smf_adjust_hybrid_qwen},
    {"gemma",             llama_keys,     GATED,                  SMF_NO_SLIDING,           SMF_LIKE_GEMMA,      {3072, 16,  16, 256, 24576, 256000, 28, 8192}, .adjust = smf_adjust_gemma},
    {"gemma2",            llama_keys,     GATED | NO_F16,         SMF_SLIDING_BUT_NTH,      SMF_LIKE_GEMMA2,     {2304, 8,   4,  256, 9216,  256000, 26, 8192,    4096, 2}, .adjust = smf_adjust_gemma2},
    {"gemma3 gemma3_text",
                          pattern_keys,   MULTI | NO_F16,         SMF_SLIDING_BUT_NTH,      SMF_LIKE_GEMMA3,     {2304, 8,   4,  256, 9216,  262208, 26, 131072,  4096, 6}, .adjust = smf_adjust_gemma3},
    {"gemma4 gemma4_text",
                          gemma4_keys,    GEMMA4,                 SMF_SLIDING_BUT_NTH,      SMF_LIKE_GEMMA4,     {2304, 8,   4,  256, 9216,  262144, 30, 131072,  512,  6}, .router = {SMF_SCORING_SOFTMAX, ALWAYS | BESIDE_MLP}, .adjust = smf_adjust_gemma4},
    {"granite",           llama_keys,     GATED,                  SMF_NO_SLIDING,           SMF_LIKE_LLAMA,      {4096, 32,  0,  0,   11008, 32000,  32, 2048}, .adjust = smf_adjust_granite},
    {"granitemoe",        phimoe_keys,    GATED,                  SMF_NO_SLIDING,           SMF_LIKE_LLAMA,      {4096, 32,  0,  0,   11008, 32000,  32, 2048,
                          EXPERTS(8, 0, 2)}, .router = {SMF_SCORING_TOP_SOFTMAX}, .adjust = smf_adjust_granite},
    {"granitemoeshared",  granite_keys,   GATED,                  SMF_NO_SLIDING,           SMF_LIKE_LLAMA,      {4096, 32,  0,  0,   11008, 32000,  32, 2048,
                          EXPERTS(8, 0, 2)}, .router = {SMF_SCORING_TOP_SOFTMAX}, .adjust = smf_adjust_granite},
    {"granitemoehybrid",  granite_h_keys, GATED | MAMBA | NOPE,   SMF_RECURRENT_ALL,        SMF_LIKE_LLAMA,      {4096, 32,  0,  0,   11008, 32000,  32, 2048,
                          EXPERTS(8, 0, 2), SHARED_WIDTH(1024), RECURRENT(128, 1, 256, 0, 4)}, .router = {SMF_SCORING_TOP_SOFTMAX}, .adjust = smf_adjust_hybrid_granite},
    {"nemotron_h",        nemotron_keys,  ADOPTED | MAMBA,        SMF_ONE_PART_EACH,        SMF_LIKE_NEMOTRON,   {4096, 32,  8,  128, 21504, 131072, 4,  4096,
                          EXPERTS(8, 7688, 2), SHARED_WIDTH(7688), GROUPS(1, 1), RECURRENT(128, 8, 128, 64, 4)}, .router = {SMF_SCORING_SIGMOID, USUALLY, 1}},
    {"phi",               llama_keys,     ADOPTED,                SMF_NO_SLIDING,           SMF_LIKE_PHI,        {2048, 32,  0,  0,   8192,  51200,  24, 2048}, .adjust = NULL},
    {"phi3",              llama_keys,     GATED | ADOPTED,        SMF_SLIDING_ALL,          SMF_LIKE_MIXTRAL,    {3072, 32,  0,  0,   8192,  32064,  32, 4096}, .adjust = NULL},
    {"phimoe",            phimoe_keys,    GATED | ADOPTED,        SMF_SLIDING_ALL,          SMF_LIKE_PHIMOE,     {4096, 32,  8,  0,   6400,  32064,  32, 131072,
                          EXPERTS(16, 0, 2)}, .router = {SMF_SCORING_SPARSE_MIXER}},
    {"glm",               llama_keys,     GATED,                  SMF_NO_SLIDING,           SMF_LIKE_GLM,        {4096, 32,  2,  128, 13696, 151552, 40, 131072}, .adjust = NULL},
    {"glm4",              llama_keys,     GATED | NO_F16,         SMF_NO_SLIDING,           SMF_LIKE_GLM,        {4096, 32,  2,  128, 13696, 151552, 40, 131072}, .adjust = NULL},
    {"glm4_moe",          glm_moe_keys,   GATED,                  SMF_NO_SLIDING,           SMF_LIKE_GLM_MOE,    {4096, 96,  8,  0,   10944, 151552, 46, 131072,
                          EXPERTS(128, 1408, 8), SHARED_EXPERTS(1, 1), GROUPS(1, 1)}, .router = {SMF_SCORING_SIGMOID, USUALLY, 1}},
    {"glm4_moe_lite",     glm_lite_keys,  GATED,                  SMF_NO_SLIDING,           SMF_LIKE_GLM_LATENT, {2048, 20,  0,  0,   10240, 154880, 47, 202752,
                          EXPERTS(64, 1536, 4), SHARED_EXPERTS(1, 1), GROUPS(1, 1), LATENT(768, 512, 192, 64, 256)}, .router = {SMF_SCORING_SIGMOID, USUALLY | LISTED_DENSE, 1.8}},
    {"glm_moe_dsa",       indexer_keys,   GATED | GLM_INDEXER,    SMF_NO_SLIDING,           SMF_LIKE_GLM_LATENT, {6144, 64,  0,  0,   12288, 154880, 78, 202752,
                          EXPERTS(256, 2048, 8), SHARED_EXPERTS(1, 3), GROUPS(1, 1), LATENT(2048, 512, 192, 64, 256), INDEXER(32, 128, 2048)}, .router = {SMF_SCORING_SIGMOID, USUALLY | LISTED_DENSE, 2.5}},
    {"deepseek_v2",       deepseek_keys,  GATED | ADOPTED,        SMF_NO_SLIDING,           SMF_LIKE_LATENT,     {4096, 32,  0,  0,   11008, 102400, 32, 2048,
                          EXPERTS(64, 1407, 0), SHARED_EXPERTS(2, 0), LATENT(1536, 512, 128, 64, 128)}, .router = {SMF_SCORING_SOFTMAX, GREEDY, 1}},
    {"deepseek_v3 kimi_k2",
                          deepseek_keys,  GATED | ADOPTED,        SMF_NO_SLIDING,           SMF_LIKE_LATENT,     {7168, 128, 0,  0,   18432, 129280, 61, 4096,
                          EXPERTS(256, 2048, 8), SHARED_EXPERTS(1, 3), GROUPS(8, 4), LATENT(1536, 512, 128, 64, 128)}, .router = {SMF_SCORING_SIGMOID, USUALLY, 2.5}},
    {"deepseek_v32",      indexer_keys,   GATED,                  SMF_NO_SLIDING,           SMF_LIKE_LATENT,     {7168, 128, 0,  0,   18432, 129280, 61, 163840,
                          EXPERTS(256, 2048, 8), SHARED_EXPERTS(1, 3), GROUPS(8, 4), LATENT(1536, 512, 128, 64, 128), INDEXER(64, 128, 2048)}, .router = {SMF_SCORING_SIGMOID, USUALLY | LISTED_DENSE, 2.5}},
    {"olmo",              llama_keys,     GATED,                  SMF_NO_SLIDING,           SMF_LIKE_OLMO,       {4096, 32,  0,  0,   11008, 50304,  32, 2048}, .adjust = NULL},
    {"olmo2",             llama_keys,     GATED,                  SMF_NO_SLIDING,           SMF_LIKE_OLMO2,      {4096, 32,  0,  0,   11008, 50304,  32, 2048}, .adjust = NULL},
    {"olmo3",             llama_keys,     GATED,                  SMF_SLIDING_BUT_NTH,      SMF_LIKE_OLMO2,      {4096, 32,  0,  0,   11008, 50304,  32, 2048,    4096, 4}, .adjust = NULL},
    {"olmoe",             mixtral_keys,   GATED,                  SMF_NO_SLIDING,           SMF_LIKE_OLMO2,      {2048, 16,  0,  0,   2048,  50304,  16, 4096,
                          EXPERTS(64, 0, 8)}, .router = {SMF_SCORING_SOFTMAX, ASKED}},
    {"cohere",            llama_keys,     GATED | ADOPTED,        SMF_NO_SLIDING,           SMF_LIKE_COHERE,     {8192, 64,  0,  0,   22528, 256000, 40, 8192}, .adjust = NULL},
    {"cohere2",           pattern_keys,   GATED,                  SMF_SLIDING_BUT_NTH,      SMF_LIKE_COHERE,     {8192, 64,  0,  0,   22528, 256000, 40, 8192,    4096, 4}, .adjust = NULL},
    {"stablelm",          llama_keys,     GATED | ADOPTED,        SMF_NO_SLIDING,           SMF_LIKE_STABLELM,   {2560, 32,  32, 0,   6912,  50304,  32, 4096}, .adjust = NULL},
    {"starcoder2",        llama_keys,     0,                      SMF_SLIDING_ALL,          SMF_LIKE_STARCODER2, {3072, 24,  2,  0,   12288, 49152,  30, 4096}, .adjust = NULL},
    {"gpt_oss",           mixtral_keys,   GATED | BF16,           SMF_SLIDING_BUT_NTH,      SMF_LIKE_MIXTRAL,    {2880, 64,  8,  64,  2880,  201088, 36, 131072,  128,  2,
                          EXPERTS(128, 0, 4)}, .router = {SMF_SCORING_TOP_SOFTMAX}, .adjust = smf_adjust_gpt_oss},
    {"gpt2",              gpt2_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_GPT2,       {768,  12,  0,  0,   0,     50257,  12, 1024}, .adjust = smf_adjust_gpt2},
    {"gpt_bigcode",       gpt2_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_GPT2,       {768,  12,  0,  0,   0,     50257,  12, 1024}, .adjust = smf_adjust_bigcode},
    {"gptj",              gpt2_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_GPTJ,       {4096, 16,  0,  0,   0,     50400,  28, 2048}, .adjust = NULL},
    {"gpt_neox",          bert_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_NEOX,       {6144, 64,  0,  0,   24576, 50432,  44, 2048}, .adjust = NULL},
    {"opt",               opt_keys,       0,                      SMF_NO_SLIDING,           SMF_LIKE_OPT,        {768,  12,  0,  0,   3072,  50272,  12, 2048}, .adjust = smf_adjust_opt},
    {"falcon",            falcon_keys,    ADOPTED,                SMF_NO_SLIDING,           SMF_LIKE_FALCON,     {4544, 71,  0,  0,   0,     65024,  32, 2048}, .adjust = smf_adjust_falcon},
    {"mpt",               size_keys,      ADOPTED,                SMF_NO_SLIDING,           SMF_LIKE_MPT,        {2048, 16,  0,  0,   0,     50368,  24, 2048}, .adjust = smf_adjust_mpt},
    {"bloom",             size_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_BLOOM,      {64,   8,   0,  0,   0,     250880, 2}, .adjust = smf_model_needs_alibi},
    {"bert xlm-roberta",  bert_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_BERT,       {768,  12,  0,  0,   3072,  30522,  12, 512}, .adjust = smf_adjust_bert},
    {"roberta",           bert_keys,      0,                      SMF_NO_SLIDING,           SMF_LIKE_BERT,       {768,  12,  0,  0,   3072,  50265,  12, 512}, .adjust = smf_adjust_bert},
    {"modernbert",        modern_keys,    GATED,                  SMF_SLIDING_BETWEEN_NTH,  SMF_LIKE_MODERNBERT, {768,  12,  0,  0,   1152,  50368,  22, 8192,    128,  3}, .adjust = smf_adjust_modernbert},
};
/* clang-format on */

const smf_family *smf_family_at(size_t index) {
    return index < SMF_COUNT_OF(families) ? &families[index] : NULL;
}

const smf_family *smf_family_find(const char *type) {
    for (size_t i = 0; i < SMF_COUNT_OF(families); i++)
        if (smf_lists_word(families[i].types, type))
            return &families[i];
    return NULL;
}

const smf_family *smf_family_of_class(const char *name, char type[SMF_TYPE_SIZE]) {
    for (size_t i = 0; i < SMF_COUNT_OF(families); i++)
        if (smf_type_of_class(name, families[i].types, type))
            return &families[i];
    return NULL;
}

bool smf_family_was_published_as(const char *type, const char *declared_type) {
    return strcmp(type, "minimax_m2") == 0 && strcmp(declared_type, "mixtral") == 0;
}

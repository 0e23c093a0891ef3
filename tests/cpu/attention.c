#include "cpu/fixture.h"

#include <math.h>
#include <xxhash.h>

TestSuite(attention, .fini = release_fixtures);

enum {
    SEQUENCES = 5,
    PADDING = 2,
    TABLE_STRIDE = 200,
};

/* A chunk, an empty sequence, a decode step, a whole prompt, and a first token. */
static const int32_t new_tokens[SEQUENCES] = {20, 0, 1, 70, 1}, lengths[SEQUENCES] = {140, 0, 193, 70, 1};

/* K is [page][slot][head] and V is [page][head][slot]. Entries that no token may read are NaN or -1. */
typedef struct batch {
    smf_op_desc op;
    smf_attention_args args;
    array q, k, v;
    int32_t starts[SEQUENCES + 1], lengths[SEQUENCES], table[SEQUENCES][TABLE_STRIDE];
} batch;

typedef struct result {
    array out, lse;
} result;

static int64_t first_visible(const smf_op_desc *op, int64_t position) {
    return op->window ? smf_max(0, position - op->window + 1) : 0;
}

static int64_t visible_end(const smf_op_desc *op, int64_t position, int64_t length) {
    if (!op->non_causal)
        return position + 1;
    return op->window ? smf_min(length, position + op->window) : length;
}

static int64_t k_index(const batch *b, int sequence, int64_t position, int64_t head) {
    const smf_attention_args *args = &b->args;
    return b->table[sequence][position / args->page_size] * args->k_page_stride +
           position % args->page_size * args->k_token_stride + head * args->k_head_stride;
}

static int64_t v_index(const batch *b, int sequence, int64_t position, int64_t head) {
    const smf_attention_args *args = &b->args;
    return b->table[sequence][position / args->page_size] * args->v_page_stride +
           position % args->page_size * args->v_token_stride + head * args->v_head_stride;
}

static void fill_cache(batch *b) {
    int32_t page = (int32_t)b->args.pages;
    memset(b->table, 0xFF, sizeof b->table);
    for (int sequence = 0; sequence < SEQUENCES; sequence++) {
        int64_t length = b->lengths[sequence] = lengths[sequence];
        b->starts[sequence + 1] = b->starts[sequence] + new_tokens[sequence];
        for (int64_t at = first_visible(&b->op, length - new_tokens[sequence]); at < length; at++) {
            int32_t *entry = &b->table[sequence][at / b->args.page_size];
            *entry = *entry < 0 ? --page : *entry;
            for (int head = 0; head < b->op.kv_heads; head++) {
                randomize(b->k, k_index(b, sequence, at, head), b->op.head_dim, 2);
                randomize(b->v, v_index(b, sequence, at, head), b->op.head_dim, 2);
            }
        }
    }
}

static void make_batch(batch *b, smf_op_desc op, smf_dtype dtype, int64_t page_size) {
    op.kind = SMF_OP_ATTENTION;
    op.input_dtype = op.weight_dtype = op.output_dtype = dtype;
    op.scale = op.scale != 0 ? op.scale : 1 / sqrt(op.head_dim);
    int64_t pitch = op.head_dim + 1, page = page_size * op.kv_heads * pitch;
    *b = (batch){.op = op,
                 .args = {.sequences = SEQUENCES,
                          .pages = 404 / page_size + SEQUENCES,
                          .page_size = page_size,
                          .max_query_len = 70,
                          .max_kv_len = 193,
                          .block_table = b->table[0],
                          .query_starts = b->starts,
                          .kv_lengths = b->lengths,
                          .table_stride = TABLE_STRIDE,
                          .q_token_stride = op.heads * pitch,
                          .q_head_stride = pitch,
                          .k_page_stride = page,
                          .k_token_stride = op.kv_heads * pitch,
                          .k_head_stride = pitch,
                          .v_page_stride = page,
                          .v_token_stride = pitch,
                          .v_head_stride = page_size * pitch,
                          .out_token_stride = op.heads * pitch,
                          .out_head_stride = pitch,
                          .out_dtype = SMF_DTYPE_F32}};
    b->k = poisoned_array(dtype, b->args.pages * page);
    b->v = poisoned_array(dtype, b->args.pages * page);
    fill_cache(b);
    b->args.tokens = b->starts[SEQUENCES] + PADDING;
    b->q = poisoned_array(dtype, b->args.tokens * op.heads * pitch);
    for (int64_t row = 0; row < b->starts[SEQUENCES] * op.heads; row++)
        randomize(b->q, row * pitch, op.head_dim, 2);
    b->args.q = b->q.bytes;
    b->args.k = b->k.bytes;
    b->args.v = b->v.bytes;
}

static result poisoned_result(batch *b) {
    result made = {poisoned_array(b->args.out_dtype, b->q.count),
                   poisoned_array(SMF_DTYPE_F32, b->args.tokens * b->op.heads)};
    b->args.out = made.out.bytes;
    b->args.lse = address_of(made.lse, 0);
    return made;
}

static result attend_whole(smf_cpu *cpu, batch *b) {
    smf_error error;
    result got = poisoned_result(b);
    ASSERT_OK(smf_cpu_call(cpu, &b->op, &b->args, &error));
    return got;
}

/* Attends to each sequence alone, a few tokens at a time. */
static result attend_in_chunks(smf_cpu *cpu, batch *b, int32_t chunk) {
    smf_error error;
    result got = poisoned_result(b);
    for (int sequence = 0; sequence < SEQUENCES; sequence++) {
        for (int32_t token = b->starts[sequence], end = b->starts[sequence + 1]; token < end;
             token += chunk) {
            int32_t starts[] = {token, (int32_t)smf_min(token + chunk, end)};
            int32_t length = lengths[sequence] - (b->op.non_causal ? 0 : end - starts[1]);
            smf_attention_args args = b->args;
            args.sequences = 1;
            args.query_starts = starts;
            args.kv_lengths = &length;
            args.block_table = b->table[sequence];
            ASSERT_OK(smf_cpu_call(cpu, &b->op, &args, &error));
        }
    }
    return got;
}

static bool same_bits(result a, result b) {
    return memcmp(a.out.bytes, b.out.bytes, (size_t)a.out.count * sizeof(float)) == 0 &&
           memcmp(a.lse.bytes, b.lse.bytes, (size_t)a.lse.count * sizeof(float)) == 0;
}

static void assert_head_accurate(const batch *b, result got, int sequence, int64_t token, int head) {
    const smf_op_desc *op = &b->op;
    int64_t position = lengths[sequence] - (b->starts[sequence + 1] - token), row = token * op->heads + head;
    int64_t kv_head = head / (op->heads / op->kv_heads), q = row * (op->head_dim + 1);
    double sum = 0, out[256] = {0};
    for (int64_t at = first_visible(op, position); at < visible_end(op, position, lengths[sequence]); at++) {
        double score = 0;
        for (int i = 0; i < op->head_dim; i++)
            score +=
                value_at(b->q, q + i) * value_at(b->k, k_index(b, sequence, at, kv_head) + i) * op->scale;
        double weight = exp(op->softcap != 0 ? op->softcap * tanh(score / op->softcap) : score);
        sum += weight;
        for (int i = 0; i < op->head_dim; i++)
            out[i] += weight * value_at(b->v, v_index(b, sequence, at, kv_head) + i);
    }
    double tolerance = 1e-5 * fmax(1, op->scale * sqrt(op->head_dim));
    bool is_right =
        fabs(value_at(got.lse, row) - log(sum)) < tolerance && isnan(value_at(got.out, q + op->head_dim));
    for (int i = 0; i < op->head_dim; i++)
        is_right &= fabs(value_at(got.out, q + i) - out[i] / sum) < tolerance;
    if (!is_right)
        cr_assert_fail("head size %d: token %ld, head %d", op->head_dim, token, head);
}

static const struct {
    smf_op_desc op;
    smf_dtype dtype;
    int64_t page_size;
} cases[] = {
    {{.heads = 4, .kv_heads = 2, .head_dim = 64}, SMF_DTYPE_F32, 16},
    {{.heads = 2, .kv_heads = 1, .head_dim = 128}, SMF_DTYPE_BF16, 1},
    {{.heads = 3, .kv_heads = 3, .head_dim = 80, .window = 50}, SMF_DTYPE_F16, 7},
    {{.heads = 35, .kv_heads = 1, .head_dim = 5, .window = 1}, SMF_DTYPE_F32, 256},
    {{.heads = 2, .kv_heads = 2, .head_dim = 32, .softcap = 3}, SMF_DTYPE_BF16, 16},
    {{.heads = 1, .kv_heads = 1, .head_dim = 256, .softcap = 50}, SMF_DTYPE_F16, 64},
    {{.heads = 2, .kv_heads = 1, .head_dim = 48, .scale = 4}, SMF_DTYPE_F32, 16}, /* weights underflow */
    {{.heads = 2, .kv_heads = 1, .head_dim = 24, .non_causal = true}, SMF_DTYPE_FP8_E4M3, 3},
    {{.heads = 2, .kv_heads = 2, .head_dim = 16, .window = 9, .non_causal = true}, SMF_DTYPE_F32, 4},
};

Test(attention, agrees_with_double_precision_and_leaves_padding_alone) {
    smf_cpu *cpu = backend_at(0, 1);
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        batch b;
        make_batch(&b, cases[i].op, cases[i].dtype, cases[i].page_size);
        result got = attend_whole(cpu, &b);
        for (int sequence = 0; sequence < SEQUENCES; sequence++)
            for (int64_t token = b.starts[sequence]; token < b.starts[sequence + 1]; token++)
                for (int head = 0; head < b.op.heads; head++)
                    assert_head_accurate(&b, got, sequence, token, head);
        const char *padding = address_of(got.out, b.starts[SEQUENCES] * b.args.out_token_stride);
        cr_assert(padding[0] == '\xFF' &&
                  memcmp(padding, padding + 1, 4 * PADDING * b.args.out_token_stride - 1) == 0);
    }
}

Test(attention, bits_do_not_depend_on_chunks_threads_or_instruction_set) {
    smf_cpu *cpus[4] = {backend_at(0, 1), backend_at(1, 1), backend_at(2, 1)}, *threaded = backend_at(0, 3);
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        batch b;
        make_batch(&b, cases[i].op, cases[i].dtype, cases[i].page_size);
        result expected = attend_whole(threaded, &b);
        for (smf_cpu **cpu = cpus; *cpu; cpu++)
            cr_assert(same_bits(attend_whole(*cpu, &b), expected), "case %zu, %s", i, (*cpu)->kernels->name);
        if (b.op.non_causal && b.op.window)
            continue; /* a chunk cannot be given both its own position and the later keys */
        cr_assert(same_bits(attend_in_chunks(cpus[0], &b, 1), expected), "case %zu", i);
        cr_assert(same_bits(attend_in_chunks(cpus[0], &b, 13), expected), "case %zu", i);
    }
}

/* The bits are the same on every machine. If they must change, raise the revision in smf_cpu_recipe. */
Test(attention, bits_are_those_of_the_revision) {
    batch b;
    make_batch(&b, (smf_op_desc){.heads = 2, .kv_heads = 1, .head_dim = 64, .softcap = 5}, SMF_DTYPE_BF16,
               16);
    result got = attend_whole(backend_at(0, 1), &b);
    uint64_t hash = XXH3_64bits(got.out.bytes, (size_t)got.out.count * sizeof(float)) ^
                    XXH3_64bits(got.lse.bytes, (size_t)got.lse.count * sizeof(float));
    cr_assert_eq(hash, 0x0d3a33d76330dc1aU, "%#lx", hash);
}

Test(attention, rounded_output_is_the_rounded_f32_output) {
    batch b;
    smf_cpu *cpu = backend_at(0, 1);
    make_batch(&b, cases[0].op, SMF_DTYPE_BF16, 16);
    array wide = attend_whole(cpu, &b).out;
    b.args.out_dtype = SMF_DTYPE_BF16;
    array narrow = attend_whole(cpu, &b).out;
    for (int64_t i = 0; i < wide.count; i++) {
        uint16_t rounded = 0xFFFF;
        if (!isnan(value_at(wide, i)))
            smf_convert_from_f32(SMF_DTYPE_BF16, &rounded, address_of(wide, i), 1);
        if (memcmp(&rounded, address_of(narrow, i), sizeof rounded) != 0)
            cr_assert_fail("element %ld", i);
    }
}

Test(attention, bad_tables_and_lengths_are_named_before_anything_is_written) {
    batch b;
    smf_cpu *cpu = backend_at(0, 1);
    make_batch(&b, cases[0].op, SMF_DTYPE_F32, 16);
    result got = poisoned_result(&b);
    const struct {
        int32_t *field, value;
        const char *message;
    } faults[] = {
        {&b.table[2][12], -1, "sequence 2: block_table entry 12 is -1, but the cache has 30 pages"},
        {&b.table[3][0], 30, "sequence 3: block_table entry 0 is 30"},
        {&b.lengths[3], 69, "sequence 3: kv_lengths is 69, but must include the 70 new tokens"},
        {&b.lengths[2], 194, "kv_lengths is 194, past max_kv_len (193)"},
        {&b.starts[0], -1, "sequence 0: query_starts goes from -1 to 20"},
        {&b.starts[2], 19, "sequence 1: query_starts goes from 20 to 19"},
        {&b.starts[5], 95, "within 0 to tokens (94)"},
        {&b.starts[4], 92, "its 71 new tokens exceed max_query_len (70)"},
    };
    smf_error error;
    for (size_t i = 0; i < SMF_COUNT_OF(faults); i++) {
        int32_t right = *faults[i].field;
        *faults[i].field = faults[i].value;
        ASSERT_FAILS(smf_cpu_call(cpu, &b.op, &b.args, &error), SMF_ERROR_ARGUMENT, faults[i].message);
        *faults[i].field = right;
    }
    b.args.table_stride = 8;
    ASSERT_FAILS(smf_cpu_call(cpu, &b.op, &b.args, &error), SMF_ERROR_ARGUMENT, "8 pages of 16");
    cr_assert(isnan(value_at(got.out, 0)));
}

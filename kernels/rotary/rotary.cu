// Rotary embedding. A row is one token: the heads of q, then those of k. A thread's task is either the two
// chunks that hold kChunk pairs or, where the outputs are not the inputs, a chunk of values that do not turn.
#include "ptx/math.cuh"
#include "report/report.cuh"
#include "rows/team.cuh"

using namespace smf;

namespace {

struct Head {
    const Element *in;
    void *out;
    i64 out_offset;
    bool out_f32;

    SMF_DEVICE void store(u32 offset, const Values &values) const {
        store_result<Element>(out, out_f32, out_offset + offset, values);
    }
};

SMF_DEVICE Values load_angles(const float *table, i64 offset, bool is_in_table) {
    return is_in_table ? widen(load_chunk(table + offset)) : values_of([](int) { return not_a_number(); });
}

// Turns the pairs from `pair` on, of a head's `pairs`.
SMF_DEVICE void turn(const Head &head, u32 pair, u32 pairs, const Values &cos, const Values &sin) {
    const u32 offsets[2] = {ROWS_INTERLEAVED ? 2 * pair : pair,
                            ROWS_INTERLEAVED ? 2 * pair + kChunk : pairs + pair};
    Values both[2] = {widen(load_chunk(head.in + offsets[0])), widen(load_chunk(head.in + offsets[1]))};
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
        const int first = ROWS_INTERLEAVED ? 2 * i : i, second = first + (ROWS_INTERLEAVED ? 1 : kChunk);
        float &a = both[first / kChunk].at[first % kChunk], &b = both[second / kChunk].at[second % kChunk];
        const float turned_a = __fmaf_rn(a, cos.at[i], -__fmul_rn(b, sin.at[i]));
        b = __fmaf_rn(b, cos.at[i], __fmul_rn(a, sin.at[i]));
        a = turned_a;
    }
    head.store(offsets[0], both[0]);
    head.store(offsets[1], both[1]);
}

} // namespace

ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 tokens, u32 row_tasks, const Element *q, i64 q_token_stride,
                      i64 q_head_stride, const Element *k, i64 k_token_stride, i64 k_head_stride, void *q_out,
                      i64 q_out_token_stride, i64 q_out_head_stride, void *k_out, i64 k_out_token_stride,
                      i64 k_out_head_stride, u32 out_f32, const i32 *positions, const float *cos,
                      const float *sin, i32 table_rows, i64 table_stride, u32 q_heads, u32 head_tasks,
                      u32 pairs, u64 *index_report) {
    const Team team(team_log2, tokens, row_tasks);
    const i64 token = team.row;
    team.share_chunks([&](u32 task) {
        const i32 position = positions[token];
        if (position < 0) {
            return;
        }
        const u32 index = task / head_tasks, pair = task % head_tasks * kChunk, k_index = index - q_heads;
        const Head head = index < q_heads
                              ? Head{q + token * q_token_stride + index * q_head_stride, q_out,
                                     token * q_out_token_stride + index * q_out_head_stride, out_f32 != 0}
                              : Head{k + token * k_token_stride + k_index * k_head_stride, k_out,
                                     token * k_out_token_stride + k_index * k_out_head_stride, out_f32 != 0};
        if (pair >= pairs) {
            head.store(pairs + pair, widen(load_chunk(head.in + pairs + pair)));
            return;
        }
        const i64 angle = position * table_stride + pair;
        const bool is_in_table = position < table_rows;
        if (!is_in_table && task == 0) {
            report_index(index_report, SMF_INDEX_POSITION, team.row, position);
        }
        turn(head, pair, pairs, load_angles(cos, angle, is_in_table), load_angles(sin, angle, is_in_table));
    });
}

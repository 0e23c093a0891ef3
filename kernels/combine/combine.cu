// Sums each token's experts in the order of its choices, and then adds its shared expert.
#include "ptx/math.cuh"
#include "rows/team.cuh"

using namespace smf;

namespace {

constexpr int kBatch = 4; // choices whose loads are in flight together

SMF_DEVICE void add_scaled(Values &sum, float weight, const Chunk<Element> &chunk) {
    const Values term = widen(chunk);
    sum = values_of([&](int i) { return __fmaf_rn(weight, term.at[i], sum.at[i]); });
}

} // namespace

ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 tokens, u32 row_chunks, int top_k, const Element *x,
                      i64 x_token_stride, i64 x_choice_stride, const float *weights, const i32 *expert_ids,
                      const Element *shared, i64 shared_stride, const Element *shared_gate, void *y,
                      i64 y_stride, u32 y_f32) {
    const Team team(team_log2, tokens, row_chunks);
    team.share_chunks([&](u32 chunk) {
        const u32 column = chunk * kChunk;
        const Element *rows = x + team.row * x_token_stride + column;
        const i64 pairs = i64(team.row) * top_k;
        const Chunk<Element> common =
            shared ? load_chunk(shared + team.row * shared_stride + column) : Chunk<Element>{};
        const float gate = shared && shared_gate ? logistic(to_float(shared_gate[team.row])) : 1.0f;
        Values sum = {};
#pragma unroll 1
        for (int first = 0; first < top_k; first += kBatch) {
            Chunk<Element> terms[kBatch] = {};
            float factors[kBatch] = {};
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                const int choice = first + i;
                if (choice < top_k && (!expert_ids || expert_ids[pairs + choice] >= 0)) {
                    terms[i] = load_chunk(rows + choice * x_choice_stride);
                    factors[i] = weights ? weights[pairs + choice] : 1.0f;
                }
            }
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                add_scaled(sum, factors[i], terms[i]);
            }
        }
        add_scaled(sum, gate, common);
        store_result<Element>(y, y_f32, team.row * y_stride + column, sum);
    });
}

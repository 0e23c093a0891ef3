// The log-probabilities of each token's logits. One pass keeps each thread's running maximum and sum (online
// softmax), so a row that is too wide for registers is read only twice.
#include "ptx/math.cuh"
#include "rows/team.cuh"

using namespace smf;

namespace {

// e^(value - largest): exactly 1 where they are equal, and exactly 0 for -inf.
SMF_DEVICE float weight_of(float value, float largest) {
    return exp2_approx(__fmul_rn(__fsub_rn(value, largest), 1.4426950408889634f));
}

} // namespace

ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 tokens, u32 row_chunks, const Element *x, i64 x_stride, float *y,
                      i64 y_stride) {
    __shared__ float exchanges[2][kWarps];
    const Team team(team_log2, tokens, row_chunks);
    const HeldRow row(team, x, team.row * x_stride);
    const auto larger = [](float a, float b) { return fmaxf(a, b); };

    // The maximum starts finite, so that a run of -inf never gives -inf - -inf.
    float own_largest = -kLargestFloat, own_sum = 0;
    team.for_places([&](Place place) {
        const Values values = row[place];
        const float before = own_largest;
        fold_values(own_largest, values, larger);
        float added = 0;
        fold_values(added, values,
                    [&](float sum, float value) { return __fadd_rn(sum, weight_of(value, own_largest)); });
        own_sum = __fmaf_rn(own_sum, weight_of(before, own_largest), added);
    });
    const float largest = team.reduce(own_largest, exchanges[0], larger);
    const float sum = team.reduce(__fmul_rn(own_sum, weight_of(own_largest, largest)), exchanges[1],
                                  [](float a, float b) { return __fadd_rn(a, b); });

    // The largest logit adds exactly 1, but lg2.approx may dip below 0 there, and no log-probability may be
    // positive.
    const float rough = __fmul_rn(log2_approx(sum), kLn2);
    const float log_sum = sum == 1 || (sum > 1 && rough < 0) ? 0.0f : rough;
    team.for_places([&](Place place) {
        const Values in = row[place];
        store_result<float>(y, true, team.row * y_stride + place.offset, values_of([&](int i) {
                                return __fsub_rn(__fsub_rn(in.at[i], largest), log_sum);
                            }));
    });
}

// Scales each token's row into the range of fp8.
#include "rows/team.cuh"

using namespace smf;

ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 tokens, u32 row_chunks, const Element *x, i64 x_stride, void *y,
                      i64 y_stride, u32 y_f32, float *scales) {
    __shared__ float exchange[kWarps];
    const Team team(team_log2, tokens, row_chunks);
    const HeldRow row(team, x, team.row * x_stride);
    const auto larger = [](float largest, float value) { return fmaxf(largest, fabsf(value)); };
    float largest = 0;
    team.for_places([&](Place place) { fold_values(largest, row[place], larger); });
    largest = team.reduce(largest, exchange, larger);

    const float scale = fmaxf(__fdiv_rn(largest, SMF_FP8_LARGEST), SMF_LEAST_SCALE);
    const float inverse = __frcp_rn(scale);
    if (team.member == 0 && team.chunks > 0) {
        scales[team.row] = scale;
    }
    team.for_places([&](Place place) {
        const Values in = row[place];
        store_result<e4m3>(y, y_f32, team.row * y_stride + place.offset,
                           values_of([&](int i) { return __fmul_rn(in.at[i], inverse); }));
    });
}

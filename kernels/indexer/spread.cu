// Scores the keys of a few tokens on the whole device. The steps of all tiles are laid end to end, and each
// CTA takes an equal share. Every token has a row of the workspace for all its ranks, in which select.cu goes
// on.
#include "indexer/score.cuh"

namespace smf {

SMF_DEVICE int steps_of(const IndexerCall &call, const Sequence &sequence) {
    return call.needs_scores(sequence.keys)
               ? ceil_div(sequence.tokens, kTileTokens) * ceil_div(sequence.keys, kStepKeys)
               : 0;
}

SMF_DEVICE void score_steps(const IndexerCall &call, const Sequence &sequence, Range steps) {
    const int tile_steps = ceil_div(sequence.keys, kStepKeys);
    for (int tile = steps.begin / tile_steps; tile * tile_steps < steps.end; ++tile) {
        const Tokens tokens(sequence, tile * kTileTokens);
        const Range keys = {
            max(steps.begin - tile * tile_steps, 0) * kStepKeys,
            min(min(steps.end - tile * tile_steps, tile_steps) * kStepKeys, tokens.last_keys())};
        if (keys.size() > 0 && call.needs_scores(tokens.last_keys())) {
            Scorer(call, tokens).score(keys, call.workspace_row(tokens.first) + keys.begin);
        }
    }
}

SMF_DEVICE void score_share(const IndexerCall &call) {
    int total = 0;
    for (int first = 0; first < call.sequences; first += kWarpSize) {
        running_sum(steps_of(call, load_sequences(call, first)), total);
    }
    const int share = ceil_div(total, gridDim.x), begin = blockIdx.x * share;
    for (int first = 0, earlier = 0; first < call.sequences && earlier < begin + share; first += kWarpSize) {
        const Sequence own = load_sequences(call, first);
        const int offset = running_sum(steps_of(call, own), earlier);
        const Range steps = {max(begin - offset, 0), min(begin + share - offset, steps_of(call, own))};
        for (u32 pending = lanes_where(steps.size() > 0); pending != 0; pending &= pending - 1) {
            const int lane = lowest_lane(pending);
            score_steps(call, sequence_of_lane(own, lane),
                        {from_lane(steps.begin, lane), from_lane(steps.end, lane)});
        }
    }
}

SMF_INDEXER_KERNEL(score_share)

} // namespace smf

// Scores and selects in one kernel, whose workspace does not grow with the context. A CTA takes a tile of
// tokens through its keys in rounds. After each, a token keeps its best top_k, and the next round's ranks
// follow them.
#include "indexer/score.cuh"
#include "indexer/select.cuh"

namespace smf {

// A token has two rows of the workspace, which take turns. A row has the kept keys' positions at its end.
struct Round {
    const IndexerCall &call;
    int first_key;
    int turn;

    SMF_DEVICE int kept() const {
        return first_key == 0 ? 0 : call.top_k;
    }

    SMF_DEVICE u32 *ranks(int token) const {
        return call.workspace_row((2 * blockIdx.x + turn) * kTileTokens + token);
    }

    SMF_DEVICE u32 *positions(int token) const {
        return ranks(token) + (call.row_values - call.top_k);
    }

    SMF_DEVICE Round next() const {
        return {call, first_key + call.round_keys, turn ^ 1};
    }
};

SMF_DEVICE void close_round(const IndexerCall &call, const Tokens &tokens, const Round &round, int token) {
    const int keys = tokens.first_keys + token;
    const Candidates candidates = {round.ranks(token),
                                   round.kept() + min(keys - round.first_key, call.round_keys)};
    const auto position_of = [&](int index) {
        return index < round.kept() ? int(round.positions(token)[index])
                                    : round.first_key + index - round.kept();
    };
    if (keys - round.first_key <= call.round_keys) {
        store_choices(call, tokens.first + token, keys, candidates, position_of);
        return;
    }
    select(candidates, call.top_k, [&, next = round.next()](int slot, int index, u32 rank) {
        next.ranks(token)[slot] = rank;
        next.positions(token)[slot] = position_of(index);
    });
}

SMF_DEVICE void index_tiles(const IndexerCall &call) {
    Tile tile;
    for (PrefillSchedule schedule; schedule.next(call, tile);) {
        const Tokens tokens(tile.sequence, tile.token(0));
        const int keys = tokens.last_keys();
        for (int index = 0; index <= (keys - 1) / call.round_keys; ++index) {
            const Round round = {call, index * call.round_keys, index % 2};
            if (call.needs_scores(keys)) {
                Scorer(call, tokens)
                    .score({round.first_key, round.first_key + min(keys - round.first_key, call.round_keys)},
                           round.ranks(0) + round.kept());
            }
            __syncthreads();
#pragma unroll 1
            for (int token = max(round.first_key + 1 - tokens.first_keys, 0); token < tokens.count; ++token) {
                close_round(call, tokens, round, token);
            }
        }
    }
}

SMF_INDEXER_KERNEL(index_tiles)

} // namespace smf

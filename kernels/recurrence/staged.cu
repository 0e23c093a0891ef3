// The recurrence for prefill and mixed batches. Tokens follow each other, so all that does not depend on the
// state is kept out of their loop. A block prepares a stage of tokens side by side in shared memory, while
// the next stage is on its way to registers. The loop leaves each lane's part of y in shared memory too, and
// those are summed side by side afterwards. What remains for a token is its multiply-adds and, in the gated
// delta rule, three rounds of shuffles.
#include "recurrence/call.cuh"

using namespace smf;

namespace {

constexpr int kStage = SMF_RECURRENCE_STAGE;
static_assert(kStage * kLanes == kThreads && kLanes * kRun == kRows, "a group of lanes stages one token");
// Larger heads leave no registers for the next token's key.
constexpr bool kLooksAhead = kRuns <= 4;

using SharedSlices = Chunk<float>[kRuns][kLanes];

struct Stage {
    SharedSlices queries[kStage], keys[kStage];
    alignas(16) float values[kStage][kRows];
    alignas(16) float partials[kStage][kLanes][SMF_RECURRENCE_PARTIAL_PITCH];
    Gates gates[kStage];
};
static_assert(sizeof(Stage) == SMF_RECURRENCE_STAGE_BYTES(kRuns * kLanes * kRun));

SMF_DEVICE void put(SharedSlices &shared, int lane, const Slice &slice) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
        shared[run][lane] = narrow<float>(slice.runs[run]);
    }
}

SMF_DEVICE Slice get(const SharedSlices &shared, int lane) {
    Slice slice;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
        slice.runs[run] = widen(load_chunk(reinterpret_cast<const float *>(&shared[run][lane])));
    }
    return slice;
}

// What a token's update of the state needs.
struct Write {
    Slice key;
    float2 values;
    Gates gates;

    SMF_DEVICE Write(const Stage &stage, int token, int row, int lane)
        : key(get(stage.keys[token], lane)),
          values(*reinterpret_cast<const float2 *>(&stage.values[token][row])), gates(stage.gates[token]) {}
};

SMF_DEVICE void run_stage(Stage &stage, int count, Rows &held, int row, int lane) {
    Write next(stage, 0, row, lane);
#pragma unroll 2
    for (int token = 0; token < count; ++token) {
        const Write write = kLooksAhead ? next : Write(stage, token, row, lane);
        const Slice query = get(stage.queries[token], lane);
        if constexpr (kLooksAhead) {
            next = Write(stage, (token + 1) % u32(kStage), row, lane);
        }
        held.take_in<2>(write.key, {write.values.x, write.values.y}, write.gates);
        *reinterpret_cast<float2 *>(&stage.partials[token][lane][row]) = {held.rows[0].dot(query),
                                                                          held.rows[1].dot(query)};
    }
}

// In the order of sum_of_slices.
template <int Lanes>
SMF_DEVICE Values sum_of_partials(const float *first) {
    if constexpr (Lanes == 1) {
        return widen(load_chunk(first));
    } else {
        const Values lower = sum_of_partials<Lanes / 2>(first);
        const Values upper = sum_of_partials<Lanes / 2>(first + Lanes / 2 * SMF_RECURRENCE_PARTIAL_PITCH);
        return values_of([&](int i) { return __fadd_rn(lower.at[i], upper.at[i]); });
    }
}

} // namespace

RECURRENT_KERNEL SMF_ENTRY(RECURRENCE_PARAMETERS) {
    RECURRENCE_START
    extern __shared__ __align__(16) u8 shared_memory[];
    Stage &stage = *reinterpret_cast<Stage *>(shared_memory);
    // In the loop, neighbouring threads have the same slice of different rows. Shared memory then serves
    // their 16-byte loads in half the passes.
    const int lane = threadIdx.x / 2 % kLanes;
    const int row = (threadIdx.x / (2 * kLanes) * 2 + threadIdx.x % 2) * kThreadRows;
    // Outside it, each group of lanes has one token of the stage, and each lane a run of v and of y.
    const int own_token = threadIdx.x / kLanes, own_lane = threadIdx.x % kLanes, own_row = own_lane * kRun;
    const auto fetch = [&](int first) {
        Token token;
        if (first + own_token < sequence.end) {
            token.load(call, first + own_token, own_row, own_lane);
        }
        return token;
    };

    Rows held = call.load_state(batch, sequence.read_slot, row, lane);
    Token next = fetch(sequence.first);
    if (batch.is_bad(sequence)) {
        call.store_nan(sequence.first, sequence.end);
        return;
    }

#pragma unroll 1
    for (int first = sequence.first; first < sequence.end; first += kStage) {
        put(stage.queries[own_token], own_lane, prepared(next.q, query_length));
        put(stage.keys[own_token], own_lane, prepared(next.k, 1.0f));
        store_chunk(&stage.values[own_token][own_row], narrow<float>(widen(next.v)));
        const Gates gates = call.rates.gates(next.a, next.b);
        if (own_lane == 0) {
            stage.gates[own_token] = gates;
        }
        next = fetch(first + kStage);
        __syncthreads();

        run_stage(stage, min(kStage, sequence.end - first), held, row, lane);
        __syncthreads();

        if (first + own_token < sequence.end) {
            const Values sums = sum_of_partials<kLanes>(&stage.partials[own_token][0][own_row]);
            const Values values = widen(load_chunk(&stage.values[own_token][own_row]));
            call.store_run(first + own_token, own_row,
                           values_of([&](int i) { return result_of(sums.at[i], values.at[i], call.d); }));
        }
    }
    call.store_state(held, sequence.write_slot, row, lane);
}

// The recurrence for decode, where the time goes to reading and writing the state. Each thread fetches its
// own slices of a token, so a block needs no shared memory, and an SM holds many. A longer sequence is right
// too, but waits for memory at every token.
#include "recurrence/call.cuh"

using namespace smf;

RECURRENT_KERNEL SMF_ENTRY(RECURRENCE_PARAMETERS) {
    RECURRENCE_START
    const int lane = threadIdx.x % kLanes, row = threadIdx.x / kLanes * kThreadRows;
    // Two neighbouring groups of lanes share a run of v and of y.
    const int run_row = row / kRun * kRun;
    const bool is_upper = row != run_row;
    Rows held = call.load_state(batch, sequence.read_slot, row, lane);
    Token next;
    next.load(call, sequence.first, run_row, lane);
    if (batch.is_bad(sequence)) {
        call.store_nan(sequence.first, sequence.end);
        return;
    }

#pragma unroll 1
    for (int token = sequence.first;;) {
        const Values run = widen(next.v);
        const float values[] = {is_upper ? run.at[2] : run.at[0], is_upper ? run.at[3] : run.at[1]};
        held.take_in<1>(prepared(next.k, 1.0f), values, call.rates.gates(next.a, next.b));
        const Slice query = prepared(next.q, query_length);
        Values results;
#pragma unroll
        for (int i = 0; i < kThreadRows; ++i) {
            results.at[i] = result_of(sum_of_slices<1>(held.rows[i].dot(query)), values[i], call.d);
            results.at[kThreadRows + i] = from_partner(results.at[i], kLanes);
        }
        if (lane == 0 && !is_upper) {
            call.store_run(token, row, results);
        }
        if (++token == sequence.end) {
            break;
        }
        next = {};
        next.load(call, token, run_row, lane);
    }
    call.store_state(held, sequence.write_slot, row, lane);
}

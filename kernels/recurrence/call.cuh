// The arguments of the recurrence's kernels, and a block's share of them: some rows of one head's state, for
// one sequence.
#pragma once

#include "recurrence/step.cuh"
#include "recurrent/batch.cuh"
#include "recurrent/store.cuh"

#define RECURRENCE_PARAMETERS                                                                                \
    BATCH_PARAMETERS, const Element *q, i64 q_token_stride, i64 q_head_stride, const Element *k,             \
        i64 k_token_stride, i64 k_head_stride, const Element *v, i64 v_token_stride, i64 v_head_stride,      \
        void *y, i64 y_token_stride, i64 y_head_stride, u32 y_f32, const Element *a, i64 a_stride,           \
        const Element *b, i64 b_stride, const float *a_log, const float *dt_bias, const float *d,            \
        float *state, i64 state_slot_stride, i64 state_head_stride, i64 state_row_stride, u32 group,         \
        int value_dim, float query_length, float step_min, float step_max

// Waits for earlier kernels, and defines `batch`, `sequence` and `call`. The block ends here unless its
// sequence has rows. Servers put prompts after decode steps, so the last sequences go first.
#define RECURRENCE_START                                                                                     \
    let_later_kernels_start();                                                                               \
    wait_for_earlier_kernels();                                                                              \
    if (place_in_batch() >= sequences) {                                                                     \
        return;                                                                                              \
    }                                                                                                        \
    const Batch batch = {BATCH_ARGUMENTS};                                                                   \
    const Sequence sequence = batch[sequences - 1 - place_in_batch()];                                       \
    const u32 head_blocks = ceil_div(value_dim, kRows), head = blockIdx.x / head_blocks;                     \
    const int first_row = blockIdx.x % head_blocks * kRows;                                                  \
    const Call call = {{q + head / group * q_head_stride, q_token_stride},                                   \
                       {k + head / group * k_head_stride, k_token_stride},                                   \
                       {v + head * v_head_stride + first_row, v_token_stride},                               \
                       {a + head, a_stride},                                                                 \
                       {b + head, b_stride},                                                                 \
                       {state + head * state_head_stride + first_row * state_row_stride, state_slot_stride}, \
                       state_row_stride,                                                                     \
                       {y, y_f32 != 0, head * y_head_stride + first_row, y_token_stride},                    \
                       value_dim - first_row,                                                                \
                       {a_log[head], dt_bias[head], step_min, step_max},                                     \
                       d ? d[head] : 0.0f};                                                                  \
    if (!batch.has_rows(sequence)) {                                                                         \
        batch.check_starts(sequence, [&](int token) { call.store_nan(token, token + 1); });                  \
        return;                                                                                              \
    }

namespace smf {

template <class T>
struct Strided {
    T *start;
    i64 stride;

    SMF_DEVICE T *operator[](int index) const {
        return start + index * stride;
    }
};

// Rows count from the block's first.
struct Call {
    Strided<const Element> q, k, v, a, b; // by token
    Strided<float> state;                 // by slot
    i64 state_row_stride;
    struct {
        void *start;
        bool is_f32;
        i64 offset, token_stride;
    } y;
    int rows; // that the head still has
    Rates rates;
    float d;

    SMF_DEVICE Rows load_state(const Batch &batch, int slot, int row, int lane) const {
        Rows held;
#pragma unroll
        for (int i = 0; i < kThreadRows; ++i) {
            StoredSlice<float> stored;
            if (batch.has_slot(slot) && row < rows) {
                stored.load(state[slot] + (row + i) * state_row_stride, lane);
            }
            held.rows[i] = stored.widened();
        }
        return held;
    }

    SMF_DEVICE void store_state(const Rows &held, int slot, int row, int lane) const {
        if (slot < 0 || row >= rows) {
            return;
        }
#pragma unroll
        for (int i = 0; i < kThreadRows; ++i) {
            for_runs(lane, [&](int run, int column) {
                store_global_16(state[slot] + (row + i) * state_row_stride + column,
                                held.rows[i].runs[run].at);
            });
        }
    }

    SMF_DEVICE void store_run(int token, int row, const Values &values) const {
        if (row < rows) {
            store_y(y.start, y.is_f32, y.offset + token * y.token_stride + row, values);
        }
    }

    // Every thread of the block calls.
    SMF_DEVICE void store_nan(int first, int end) const {
#pragma unroll 1
        for (int token = first + threadIdx.x / kLanes; token < end; token += kThreads / kLanes) {
            store_run(token, threadIdx.x % kLanes * kRun, values_of([](int) { return not_a_number(); }));
        }
    }
};

// One lane's share of what a token brings, as memory holds it.
struct Token {
    StoredSlice<Element> q, k;
    Chunk<Element> v = {};
    Element a = {}, b = {};

    // v gets the run that starts at that row.
    SMF_DEVICE void load(const Call &call, int token, int row, int lane) {
        q.load(call.q[token], lane);
        k.load(call.k[token], lane);
        if (row < call.rows) {
            v = load_chunk(call.v[token] + row);
        }
        a = *call.a[token];
        if constexpr (kIsGatedDelta) {
            b = *call.b[token];
        }
    }
};

} // namespace smf

// A short causal convolution of each channel, and SiLU. A thread takes one chunk of channels through a tile
// of tokens.
//
// A sequence's first tile has blocks of its own, and only their threads touch its state, so the state can be
// replaced in place. The other blocks each take an aligned tile of the call's rows. Of the sequences there,
// only the one that has the first row can be past its own first tile.
#include "recurrent/batch.cuh"
#include "recurrent/store.cuh"

using namespace smf;

namespace {

constexpr int kTaps = CONVOLUTION_TAPS, kPast = kTaps - 1;
constexpr int kTile = SMF_CONVOLUTION_TILE;
constexpr int kLoadsAtOnce = 4;
static_assert(kTile >= kPast, "only a sequence's first tile may need its state");

// The latest rows of x, oldest first. They stay as they are stored, so the state gets x's very bits.
struct Window {
    Chunk<Element> rows[kPast];

    SMF_DEVICE void load(const Element *oldest, i64 stride) {
#pragma unroll
        for (int i = 0; i < kPast; ++i) {
            rows[i] = load_chunk(oldest + i * stride);
        }
    }

    SMF_DEVICE void push(const Chunk<Element> &row) {
#pragma unroll
        for (int i = 0; i < kPast; ++i) {
            rows[i] = i + 1 < kPast ? rows[(i + 1) % kPast] : row;
        }
    }
};

struct Filter {
    Values weights[kTaps];
    Values bias;

    // Both point at the thread's first channel.
    SMF_DEVICE Filter(const Element *weight, const Element *biases)
        : bias(widen(biases ? load_chunk(biases) : Chunk<Element>{})) {
#pragma unroll
        for (int part = 0; part < kTaps; ++part) {
            const Values loaded = widen(load_chunk(weight + part * kChunk));
#pragma unroll
            for (int i = 0; i < kChunk; ++i) {
                weights[(part * kChunk + i) % kTaps].at[(part * kChunk + i) / kTaps] = loaded.at[i];
            }
        }
    }

    SMF_DEVICE Values operator()(const Window &window, const Chunk<Element> &newest) const {
        Values sums = bias;
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
            const Values row = widen(tap < kPast ? window.rows[tap % kPast] : newest);
            sums = values_of([&](int i) { return __fmaf_rn(weights[tap].at[i], row.at[i], sums.at[i]); });
        }
        return values_of([&](int i) { return __fmul_rn(sums.at[i], logistic(sums.at[i])); });
    }
};

} // namespace

RECURRENT_KERNEL SMF_ENTRY(BATCH_PARAMETERS, int width, const Element *x, i64 x_stride, const Element *weight,
                           const Element *bias, Element *state, i64 state_slot_stride, i64 state_token_stride,
                           void *y, i64 y_stride, u32 y_f32) {
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const Batch batch = {BATCH_ARGUMENTS};
    // Threads past the width take part in the checks, and store nothing.
    const int own_channel = (blockIdx.x * kThreads + threadIdx.x) * kChunk;
    const bool is_live = own_channel < width;
    const int channel = is_live ? own_channel : 0;
    const auto store = [&](int token, const Values &values) {
        if (is_live) {
            store_y(y, y_f32, token * y_stride + channel, values);
        }
    };
    const auto store_nan = [&](int token) { store(token, values_of([](int) { return not_a_number(); })); };

    const bool is_first_tile = place_in_batch() < sequences;
    const int tile_start = (place_in_batch() - sequences + 1) * kTile;
    const int index = is_first_tile ? place_in_batch() : batch.owner_of(tile_start);
    if (index < 0) {
        return;
    }
    const Sequence sequence = batch[index];
    if (!batch.has_rows(sequence)) {
        batch.check_starts(sequence, store_nan);
        return;
    }
    const int first = is_first_tile ? sequence.first : max(tile_start, sequence.first + kTile);
    const int end = min(sequence.end, (is_first_tile ? sequence.first : tile_start) + kTile);
    if (first >= end) {
        return;
    }

    x += channel, state += channel;
    Window window = {};
    if (!is_first_tile) {
        window.load(x + (first - kPast) * x_stride, x_stride);
    } else if (is_live && batch.has_slot(sequence.read_slot)) {
        window.load(state + sequence.read_slot * state_slot_stride, state_token_stride);
    }
    const Filter filter(weight + channel * kTaps, bias ? bias + channel : nullptr);
    if (batch.is_bad(sequence)) {
        // Where sequences overlap, this one may not own the tiles that its later rows lie in.
        for (int token = first; token < (is_first_tile ? sequence.end : end); ++token) {
            store_nan(token);
        }
        return;
    }

#pragma unroll 1
    for (int token = first; token < end; token += kLoadsAtOnce) {
        Chunk<Element> rows[kLoadsAtOnce] = {};
#pragma unroll
        for (int i = 0; i < kLoadsAtOnce; ++i) {
            if (token + i < end) {
                rows[i] = load_chunk(x + (token + i) * x_stride);
            }
        }
#pragma unroll
        for (int i = 0; i < kLoadsAtOnce; ++i) {
            if (token + i < end) {
                store(token + i, filter(window, rows[i]));
                window.push(rows[i]);
            }
        }
    }

    if (is_first_tile && is_live && sequence.write_slot >= 0) {
        if (end < sequence.end) {
            window.load(x + (sequence.end - kPast) * x_stride, x_stride);
        }
#pragma unroll
        for (int i = 0; i < kPast; ++i) {
            store_whole(state + sequence.write_slot * state_slot_stride + i * state_token_stride,
                        window.rows[i]);
        }
    }
}

// tokens[row] is the first column with the row's largest logit. Launch a block of THREADS for each row.
#include "warp_max.cuh"

// Orders as the float does.
__device__ unsigned key_of(float value) {
    unsigned bits = __float_as_uint(value);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

__device__ unsigned block_max(unsigned value, unsigned (&of_warps)[THREADS / 32]) {
    value = warp_max(value);
    if (threadIdx.x % 32 == 0)
        of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_max(of_warps[threadIdx.x % (THREADS / 32)]);
}

extern "C" __global__ void argmax(const float *logits, int columns, int *tokens) {
    __shared__ unsigned keys[THREADS / 32], places[THREADS / 32];
    const float *row = logits + (size_t)blockIdx.x * columns;
    unsigned best = 0, place = 0;
    for (int column = threadIdx.x; column < columns; column += THREADS) {
        if (key_of(row[column]) > best) {
            best = key_of(row[column]);
            place = column;
        }
    }
    bool is_best = best == block_max(best, keys);
    unsigned first = ~block_max(is_best ? ~place : 0, places);
    if (threadIdx.x == 0)
        tokens[blockIdx.x] = first;
}

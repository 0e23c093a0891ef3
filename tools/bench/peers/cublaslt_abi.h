/* The part of cuBLASLt's interface that the peer uses, so that building needs none of its headers. */
#ifndef SMF_BENCH_PEERS_CUBLASLT_ABI_H
#define SMF_BENCH_PEERS_CUBLASLT_ABI_H

#include <stddef.h>
#include <stdint.h>

/* X(our name, cuBLASLt's, value) */
#define LT_CONSTANTS(X)                                                                                      \
    X(LT_F32, CUDA_R_32F, 0)                                                                                 \
    X(LT_F16, CUDA_R_16F, 2)                                                                                 \
    X(LT_BF16, CUDA_R_16BF, 14)                                                                              \
    X(LT_E4M3, CUDA_R_8F_E4M3, 28)                                                                           \
    X(LT_E2M1, CUDA_R_4F_E2M1, 33)                                                                           \
    X(LT_COMPUTE_F32, CUBLAS_COMPUTE_32F, 68)                                                                \
    X(LT_TRANSPOSED, CUBLAS_OP_T, 1)                                                                         \
    X(LT_TRANSPOSE_A, CUBLASLT_MATMUL_DESC_TRANSA, 3)                                                        \
    X(LT_A_SCALES, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 17)                                                 \
    X(LT_B_SCALES, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, 18)                                                 \
    X(LT_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 31)                                                \
    X(LT_B_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 32)                                                \
    X(LT_SCALE_16_UE4M3, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3, 1)                                        \
    X(LT_SCALE_32_UE8M0, CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0, 2)                                        \
    X(LT_SCALE_VECTOR, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F, 3)                                        \
    X(LT_MAX_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)

enum {
#define LT_ENUMERATOR(ours, theirs, value) ours = (value),
    LT_CONSTANTS(LT_ENUMERATOR)
#undef LT_ENUMERATOR
};

typedef struct lt_heuristic {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} lt_heuristic;

/* X(name after cublasLt, parameters); each returns 0 for success. */
#define LT_FUNCTIONS(X)                                                                                      \
    X(Create, (void **handle))                                                                               \
    X(Destroy, (void *handle))                                                                               \
    X(MatmulDescCreate, (void **product, int compute, int scale_type))                                       \
    X(MatmulDescSetAttribute, (void *product, int attribute, const void *value, size_t size))                \
    X(MatmulDescDestroy, (void *product))                                                                    \
    X(MatrixLayoutCreate, (void **layout, int type, uint64_t rows, uint64_t columns, int64_t stride))        \
    X(MatrixLayoutDestroy, (void *layout))                                                                   \
    X(MatmulPreferenceCreate, (void **preference))                                                           \
    X(MatmulPreferenceSetAttribute, (void *preference, int attribute, const void *value, size_t size))       \
    X(MatmulPreferenceDestroy, (void *preference))                                                           \
    X(MatmulAlgoGetHeuristic, (void *handle, void *product, void *a, void *b, void *c, void *d,              \
                               void *preference, int wanted, lt_heuristic *results, int *count))             \
    X(Matmul, (void *handle, void *product, const void *alpha, const void *a, void *a_layout, const void *b, \
               void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,     \
               const void *algorithm, void *workspace, size_t workspace_bytes, void *stream))

#endif

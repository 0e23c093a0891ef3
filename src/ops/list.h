/* The kinds of operation. docs/architecture.md shows how to add one.
 *
 * X(SMF_OP_NORM, norm) names the public smf_norm and smf_norm_args, and these definitions:
 *
 *     smf_norm_kind       src/ops/norm/op.c     its fields and operands
 *     smf_norm_cpu        src/ops/norm/cpu.c    its CPU kernel
 *     smf_norm_planner    src/ops/norm/plan.c   its GPU variants
 *     oracle_norm         tools/oracle/norm.c   its reference in double precision */
#ifndef SMF_OPS_LIST_H
#define SMF_OPS_LIST_H

#define SMF_KIND_LIST(X)                                                                                     \
    X(SMF_OP_GEMM, gemm)                                                                                     \
    X(SMF_OP_ATTENTION, attention)                                                                           \
    X(SMF_OP_NORM, norm)                                                                                     \
    X(SMF_OP_ROTARY, rotary)                                                                                 \
    X(SMF_OP_ACTIVATION, activation)                                                                         \
    X(SMF_OP_CACHE_WRITE, cache_write)                                                                       \
    X(SMF_OP_QUANTIZE, quantize)                                                                             \
    X(SMF_OP_LOG_SOFTMAX, log_softmax)                                                                       \
    X(SMF_OP_ROUTING, routing)                                                                               \
    X(SMF_OP_COMBINE, combine)                                                                               \
    X(SMF_OP_GROUPED_GEMM, grouped_gemm)                                                                     \
    X(SMF_OP_CONVOLUTION, convolution)                                                                       \
    X(SMF_OP_RECURRENCE, recurrence)                                                                         \
    X(SMF_OP_LATENT_ATTENTION, latent_attention)                                                             \
    X(SMF_OP_INDEXER, indexer)

#endif

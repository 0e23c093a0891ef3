/* One value of a GEMM, dense or grouped. */
#ifndef SMF_ORACLE_GEMM_H
#define SMF_ORACLE_GEMM_H

#include "oracle/oracle.h"

typedef struct oracle_product {
    int64_t row, part, column; /* in y */
    int64_t x_part;            /* of the same row of x */
    int64_t w_row, w_part;     /* of dense weights; packed ones are the call's own */
    bool has_weight;
    float weight;       /* of the row of x */
    double scale, bias; /* packed weights have their own scale */
} oracle_product;

oracle_value oracle_multiply(oracle_call *call, const oracle_product *product);

/* Reads one element of a vector or a matrix, or gives `absent` if the call leaves that operand out. */
static inline double oracle_element_or(const oracle_call *call, const char *name, int64_t row, int64_t column,
                                       double absent) {
    float buffer[ORACLE_RUN];
    const float *value = oracle_read(call, name, (oracle_run){row, 0, column, 1}, buffer);
    return value ? *value : absent;
}

#endif

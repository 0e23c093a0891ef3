/* The rows of the tables that the kinds with a pool of states share. ARG names a member of their arguments.
 */
#ifndef SMF_OPS_STATES_H
#define SMF_OPS_STATES_H

#include "ops/kind.h"

// clang-format off
#define SMF_STATE_SIZES                                                                                      \
    {ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)},                                                        \
    {ARG(sequences), SMF_SIZE_ROWS, SMF_IN_SHAPE(sequences)},                                                \
    {ARG(slots), .role = SMF_SIZE_COUNT}

#define SMF_STATE_TABLES                                                                                     \
    {ARG(read_slots), SMF_READ, SMF_FORMAT_INT32, {"sequences"}, .alignment = SMF_ELEMENT_ALIGNED},          \
    {ARG(write_slots), SMF_READ, SMF_FORMAT_INT32, {"sequences"}, .alignment = SMF_ELEMENT_ALIGNED},         \
    {ARG(query_starts), SMF_READ, SMF_FORMAT_INT32, {"sequences + 1"}, .alignment = SMF_ELEMENT_ALIGNED}
// clang-format on

#endif

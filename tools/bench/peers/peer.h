/* The vendors' libraries that an engine is compared with. */
#ifndef SMF_BENCH_PEERS_PEER_H
#define SMF_BENCH_PEERS_PEER_H

#include "bench/race.h"

enum {
    BENCH_VERSION_SIZE = 128
};

typedef struct bench_peer {
    const char *title;
    size_t state_size;
    /* state starts as zeros. python is for a peer that needs an interpreter. version gets its name too. */
    smf_status (*open)(void *state, bench_rig *rig, const char *python, char version[BENCH_VERSION_SIZE],
                       smf_error *error);
    /* Finds the peer's fastest way to do the work, which stays valid until the next call.
     * SMF_ERROR_UNSUPPORTED says why it has none. */
    smf_status (*enter)(void *state, bench_rig *rig, const bench_work *work, bench_contender *contender,
                        smf_error *error);
    /* Optional. Also called after open has failed. */
    void (*close)(void *state);
} bench_peer;

extern const bench_peer bench_cublaslt, bench_openblas, bench_pytorch;

#endif

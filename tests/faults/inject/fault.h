/* Making one of smforge's calls to the outside fail, and counting what it holds. The files beside this one
 * stand between the unchanged product and the C library, the driver and NVRTC. */
#ifndef SMF_TESTS_FAULTS_FAULT_H
#define SMF_TESTS_FAULTS_FAULT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum fault_kind {
    FAULT_ALLOCATION,
    FAULT_FILE,
    FAULT_FULL_DISK,
    FAULT_INTERRUPTION,
    FAULT_SHORT_TRANSFER,
    FAULT_THREAD,
    FAULT_DRIVER,
    FAULT_DEVICE_MEMORY,
    FAULT_NVRTC,
    FAULT_NVRTC_MEMORY,
    FAULT_KIND_COUNT
} fault_kind;

typedef struct fault {
    fault_kind kind;
    long number; /* of the call that fails, from 1; none fails for 0 */
    bool lasts;  /* every later call fails too */
} fault;

/* X(name, text) */
#define HOLDINGS(X)                                                                                          \
    X(HELD_MEMORY, "blocks of memory")                                                                       \
    X(HELD_THREADS, "threads")                                                                               \
    X(HELD_LIBRARIES, "libraries")                                                                           \
    X(HELD_PROGRAMS, "NVRTC programs")                                                                       \
    X(HELD_RETAINS, "retains of a primary context")                                                          \
    X(HELD_PUSHES, "pushes of a context")                                                                    \
    X(HELD_STREAMS, "streams")                                                                               \
    X(HELD_MODULES, "modules")                                                                               \
    X(HELD_DEVICE_MEMORY, "blocks of device memory")

typedef enum holding {
#define HOLDING_ENUMERATOR(name, text) name,
    HOLDINGS(HOLDING_ENUMERATOR)
#undef HOLDING_ENUMERATOR
    HOLDING_COUNT
} holding;

enum {
    FAULT_STACK_DEPTH = 12
};

/* One run of a scenario. */
typedef struct fault_trial {
    fault planned;
    atomic_bool is_armed;
    atomic_long calls, struck;
    const char *first_struck;       /* the call's name */
    void *stack[FAULT_STACK_DEPTH]; /* and its callers */
    atomic_long held[HOLDING_COUNT];
    atomic_long refused_entries; /* into a CUDA context */
} fault_trial;

extern fault_trial trial;
/* True on the test's thread and those that it starts, except inside the simulator, NVRTC and the loader. */
extern _Thread_local volatile bool runs_product;

static inline bool is_on_trial(void) {
    return runs_product && trial.is_armed;
}

/* Counts a call that faults of this kind apply to, and says whether it must fail. */
bool fault_strikes(fault_kind kind, const char *call);
/* The same for a call whose number is given. */
bool fault_strikes_at(fault_kind kind, const char *call, long number);
void note_held(holding what, long change);
void forget_allocations(void);

/* Runs a statement of another party's, whose own calls neither fail nor count. */
#define UNWATCHED(statement)                                                                                 \
    do {                                                                                                     \
        bool ran_product = runs_product;                                                                     \
        runs_product = false;                                                                                \
        statement;                                                                                           \
        runs_product = ran_product;                                                                          \
    } while (0)

/* What stands in for a function of the driver or NVRTC, or NULL if none has the name wanted. */
void *driver_forwarder(const char *wanted, void *function);
void *nvrtc_forwarder(const char *wanted, void *function);

#endif

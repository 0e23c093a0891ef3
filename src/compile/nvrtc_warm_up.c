/* Shielding the process from what NVRTC's first compilation does to it. */
#include "base/arithmetic.h"
#include "compile/nvrtc.h"

#include <pthread.h>
#include <signal.h>

/* It takes these over, and puts their handlers back without the flags. */
static const int stolen_signals[] = {SIGINT, SIGTERM};

typedef struct signal_state {
    sigset_t blocked;
    struct sigaction actions[SMF_COUNT_OF(stolen_signals)];
} signal_state;

static void save_signal_state(signal_state *state) {
    sigset_t stolen;
    sigemptyset(&stolen);
    for (size_t i = 0; i < SMF_COUNT_OF(stolen_signals); i++) {
        sigaddset(&stolen, stolen_signals[i]);
        sigaction(stolen_signals[i], NULL, &state->actions[i]);
    }
    pthread_sigmask(SIG_BLOCK, &stolen, &state->blocked);
}

static void restore_signal_state(const signal_state *state) {
    for (size_t i = 0; i < SMF_COUNT_OF(stolen_signals); i++)
        sigaction(stolen_signals[i], &state->actions[i], NULL);
    pthread_sigmask(SIG_SETMASK, &state->blocked, NULL);
}

static smf_status compile_empty_kernel(const smf_nvrtc *nvrtc, smf_error *error) {
    const smf_translation empty_kernel = {.source = "extern \"C\" __global__ void warm_up() {}",
                                          .file_name = "warm-up.cu",
                                          .target = SMF_CC_SM80};
    smf_compiled result = {0};
    signal_state state;
    save_signal_state(&state);
    smf_status status = smf_nvrtc_compile(nvrtc, &empty_kernel, &result, error);
    restore_signal_state(&state);
    smf_compiled_release(&result);
    return status;
}

smf_status smf_nvrtc_warm_up(smf_nvrtc *nvrtc, smf_error *error) {
    /* Signal handlers belong to the process, so their lock does too: a second warm-up at the same time would
     * save NVRTC's handlers as the caller's. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    smf_status status = nvrtc->is_warm ? SMF_OK : compile_empty_kernel(nvrtc, error);
    nvrtc->is_warm = status == SMF_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

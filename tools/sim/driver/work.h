// Work for a stream. It runs at once, unless the stream is capturing a graph.
#ifndef SMF_SIM_DRIVER_WORK_H
#define SMF_SIM_DRIVER_WORK_H

#include "driver/state.h"

typedef struct sim_function {
    sim_object object;
    const sim_kernel *kernel;
    uint32_t max_dynamic_shared_bytes;
} sim_function;

typedef struct sim_work {
    CUresult (*run)(const struct sim_work *work);
    void *destination; // a copy to or from the host
    const void *source;
    CUdeviceptr to; // a copy or a fill on the device
    CUdeviceptr from;
    size_t bytes; // of those, or of a launch's parameters
    uint32_t pattern;
    CUfunction function;
    sim_grid grid; // a launch's dimensions and parameters
    bool may_overlap;
} sim_work;

typedef struct sim_graph {
    sim_object object;
    SIM_LIST(sim_work) work; // each owns its parameters
} sim_graph;

typedef struct sim_stream {
    sim_object object;
    bool blocks_on_legacy;
    sim_graph *capture;
    CUstreamCaptureMode mode;
    const void *capturing_thread;
    bool spoilt;
} sim_stream;

// stream.c. A default stream gives NULL.
CUresult sim_stream_find(CUstream handle, sim_stream **stream);

// capture.c
CUresult sim_submit(CUstream handle, const sim_work *work);

// Refuses, and spoils the capture, if the stream is capturing.
CUresult sim_check_not_capturing(sim_stream *stream);

// module.c
uint32_t sim_most_threads(const sim_kernel *kernel);

#endif

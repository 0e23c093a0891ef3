// Stream capture and graphs. A graph is the list of work that one stream was given, with its
// arguments as they were then.
#include "driver/work.h"

static _Thread_local char this_thread;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUresult spoil(sim_stream *stream, CUresult code, const char *why) {
    stream->spoilt = true;
    return SIM_REFUSE(code, "%s", why);
}

// The next stream of the current context, from `object` on, that is capturing.
static sim_stream *next_capturing(sim_object *object) {
    while (object && !(object->kind == SIM_STREAM && object->owner == &sim.context->object &&
                       ((sim_stream *)object)->capture)) {
        object = object->next;
    }
    return (sim_stream *)object;
}

static bool forbids_unsafe_calls(const sim_stream *capturing) {
    if (capturing->capturing_thread == &this_thread) {
        return capturing->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
               thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return capturing->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult sim_check_no_capture(void) {
    for (sim_stream *stream = next_capturing(sim.objects); stream;
         stream = next_capturing(stream->object.next)) {
        if (forbids_unsafe_calls(stream)) {
            return spoil(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                         "this call allocates or waits, which a stream capture forbids");
        }
    }
    return CUDA_SUCCESS;
}

CUresult sim_check_none_capturing(void) {
    return sim_check_not_capturing(next_capturing(sim.objects));
}

CUresult sim_check_not_capturing(sim_stream *stream) {
    return stream && stream->capture
               ? spoil(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing a graph")
               : CUDA_SUCCESS;
}

static CUresult check_legacy_stream(void) {
    for (sim_stream *stream = next_capturing(sim.objects); stream;
         stream = next_capturing(stream->object.next)) {
        if (stream->blocks_on_legacy) {
            return spoil(stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                         "the legacy stream would wait for a stream that is capturing");
        }
    }
    return CUDA_SUCCESS;
}

static CUresult add_work(sim_graph *graph, const sim_work *work) {
    uint8_t *parameters = work->function ? malloc(work->bytes + 1) : NULL;
    sim_work *added = parameters || !work->function ? SIM_APPEND(graph->work) : NULL;
    if (!added) {
        free(parameters);
        return SIM_OUT_OF_MEMORY();
    }
    *added = *work;
    added->grid.parameters = parameters ? memcpy(parameters, work->grid.parameters, work->bytes) : NULL;
    return CUDA_SUCCESS;
}

CUresult sim_submit(CUstream handle, const sim_work *work) {
    sim_stream *stream = NULL;
    SIM_TRY(sim_stream_find(handle, &stream));
    if (stream && stream->capture) {
        return stream->spoilt
                   ? SIM_REFUSE(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call spoilt the capture")
                   : add_work(stream->capture, work);
    }
    if (!stream && handle != CU_STREAM_PER_THREAD) {
        SIM_TRY(check_legacy_stream());
    }
    return work->run(work, stream);
}

static void clean_up(sim_object *object) {
    sim_graph *graph = (sim_graph *)object;
    for (size_t i = 0; i < graph->work.count; i++) {
        free((void *)graph->work.items[i].grid.parameters);
    }
    free(graph->work.items);
}

static sim_graph *create_graph(sim_object_kind kind, const sim_object *owner) {
    sim_graph *graph = sim_object_create(kind, sizeof *graph, owner);
    if (graph) {
        graph->object.clean_up = clean_up;
    }
    return graph;
}

static CUresult begin_capture(CUstream handle, CUstreamCaptureMode mode) {
    sim_stream *stream = NULL;
    SIM_TRY(sim_stream_find(handle, &stream));
    if (!stream) {
        return SIM_REFUSE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "a capture needs a stream from cuStreamCreate");
    }
    if (stream->capture) {
        return SIM_REFUSE(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    }
    stream->capture = create_graph(SIM_GRAPH, &stream->object);
    stream->mode = mode;
    stream->capturing_thread = &this_thread;
    stream->spoilt = false;
    return sim.error.code;
}

static CUresult end_capture(CUstream handle, CUgraph *result) {
    sim_stream *stream = NULL;
    SIM_TRY(sim_stream_find(handle, &stream));
    if (!stream || !stream->capture) {
        return SIM_REFUSE(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    }
    if (stream->mode != CU_STREAM_CAPTURE_MODE_RELAXED && stream->capturing_thread != &this_thread) {
        return SIM_REFUSE(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    }
    SIM_TRY(SIM_GIVE(result, stream->spoilt ? NULL : stream->capture->object.handle));
    sim_graph *graph = stream->capture;
    stream->capture = NULL;
    graph->object.owner = &sim.context->object;
    if (stream->spoilt) {
        sim_object_destroy(&graph->object);
        return SIM_REFUSE(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                          "a call that is not allowed during a capture spoilt it");
    }
    return CUDA_SUCCESS;
}

static CUresult get_capture_status(CUstream handle, CUstreamCaptureStatus *status) {
    sim_stream *stream = NULL;
    SIM_TRY(sim_stream_find(handle, &stream));
    if (!stream || !stream->capture) {
        return SIM_GIVE(status, CU_STREAM_CAPTURE_STATUS_NONE);
    }
    return SIM_GIVE(status,
                    stream->spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

static CUresult exchange_mode(CUstreamCaptureMode *mode) {
    if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED) {
        return SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "that is no capture mode");
    }
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *result, CUgraph handle) {
    const sim_graph *graph = sim_object_find_here(SIM_GRAPH, handle);
    sim_graph *copy = graph ? create_graph(SIM_GRAPH_EXEC, &sim.context->object) : NULL;
    if (!copy) {
        return sim.error.code;
    }
    for (size_t i = 0; i < graph->work.count && sim.error.code == CUDA_SUCCESS; i++) {
        add_work(copy, &graph->work.items[i]);
    }
    if (sim.error.code != CUDA_SUCCESS || SIM_GIVE(result, copy->object.handle) != CUDA_SUCCESS) {
        sim_object_destroy(&copy->object);
    }
    return sim.error.code;
}

static CUresult replay(CUgraphExec handle, CUstream stream) {
    const sim_graph *graph = sim_object_find_here(SIM_GRAPH_EXEC, handle);
    sim_end_overlap();
    for (size_t i = 0; graph && i < graph->work.count; i++) {
        SIM_TRY(sim_submit(stream, &graph->work.items[i]));
    }
    return sim.error.code;
}

SIM_EXPORT CUresult cuStreamBeginCapture_v2(CUstream hStream, CUstreamCaptureMode mode) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, begin_capture(hStream, mode));
}

SIM_EXPORT CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, end_capture(hStream, phGraph));
}

SIM_EXPORT CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, get_capture_status(hStream, captureStatus));
}

SIM_EXPORT CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return SIM_CALL(SIM_NEEDS_INIT, exchange_mode(mode));
}

SIM_EXPORT CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                                unsigned long long flags) {
    (void)flags;
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, instantiate(phGraphExec, hGraph));
}

SIM_EXPORT CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    return SIM_CALL(SIM_NEEDS_HEALTHY_CONTEXT, replay(hGraphExec, hStream));
}

SIM_EXPORT CUresult cuGraphDestroy(CUgraph hGraph) {
    return SIM_CALL(SIM_NEEDS_INIT, sim_destroy_handle(SIM_GRAPH, hGraph));
}

SIM_EXPORT CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    return SIM_CALL(SIM_NEEDS_INIT, sim_destroy_handle(SIM_GRAPH_EXEC, hGraphExec));
}

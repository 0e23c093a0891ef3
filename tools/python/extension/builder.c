/* Configuring, planning and compiling an engine. */
#include "extension.h"

#include "internal/support.h"

#include <string.h>

/* A profile or a model's config: a file, or text in memory. Neither is set if there is none. */
typedef struct document {
    PyObject *path;
    const char *text;
    Py_ssize_t size;
} document;

typedef struct request {
    document profile, model;
    const char *targets, *dtype, *kv_cache_dtype, *min_driver;
    long long max_tokens, context, tensor_parallel;
    int bit_exact;        /* -1 leaves it to the profile */
    const char *metadata; /* keys and values in turn, each ended by a zero byte */
    Py_ssize_t metadata_bytes;
    smf_build_options options;
    PyObject *on_progress, *on_warning, *on_note;
} request;

/* From a compiler's thread, so an exception has nowhere to go. */
static void call_back(PyObject *function, const char *format, ...) {
    PyGILState_STATE state = PyGILState_Ensure();
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *result = args ? PyObject_CallObject(function, args) : NULL;
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_XDECREF(args);
    PyGILState_Release(state);
}

static void report_progress(const smf_build_progress *progress, void *user) {
    char target[32];
    smf_compute_capability_format(progress->target, target, sizeof target);
    call_back(((const request *)user)->on_progress, "(nnssi)", (Py_ssize_t)progress->done,
              (Py_ssize_t)progress->total, target, progress->kernel, progress->was_cached);
}

static void report_warning(const char *message, void *user) {
    call_back(((const request *)user)->on_warning, "(y)", message);
}

static void report_note(const char *message, void *user) {
    call_back(((const request *)user)->on_note, "(y)", message);
}

static smf_status read_documents(const request *asked, smf_config **config, smf_error *error) {
    const document *profile = &asked->profile, *model = &asked->model;
    if (profile->path)
        SMF_TRY(smf_config_load(py_path(profile->path), config, error));
    else if (profile->text)
        SMF_TRY(smf_config_parse(profile->text, (size_t)profile->size, NULL, NULL, config, error));
    else
        SMF_TRY(smf_config_create(config, error));
    if (model->path)
        return smf_config_set_model(*config, py_path(model->path), error);
    return model->text ? smf_config_set_model_json(*config, model->text, (size_t)model->size, error) : SMF_OK;
}

static smf_status set_metadata(const request *asked, smf_config *config, smf_error *error) {
    for (const char *key = asked->metadata, *end = key + asked->metadata_bytes; key < end;) {
        const char *value = key + strlen(key) + 1;
        SMF_TRY(smf_config_set_metadata(config, key, value, error));
        key = value + strlen(value) + 1;
    }
    return SMF_OK;
}

static smf_status configure(const request *asked, smf_config **config, smf_error *error) {
    SMF_TRY(read_documents(asked, config, error));
    SMF_TRY(set_metadata(asked, *config, error));
    if (asked->tensor_parallel)
        SMF_TRY(smf_config_set_tensor_parallel(*config, asked->tensor_parallel, error));
    if (asked->min_driver)
        SMF_TRY(smf_config_set_min_driver(*config, asked->min_driver, error));
    if (asked->targets)
        SMF_TRY(smf_config_set_targets(*config, asked->targets, error));
    if (asked->dtype) {
        smf_dtype dtype = SMF_DTYPE_DEFAULT;
        SMF_TRY(smf_dtype_parse(asked->dtype, &dtype, error));
        SMF_TRY(smf_config_set_dtype(*config, dtype, error));
    }
    if (asked->kv_cache_dtype) {
        smf_dtype dtype = SMF_DTYPE_DEFAULT;
        if (strcmp(asked->kv_cache_dtype, "auto") != 0)
            SMF_TRY(smf_dtype_parse(asked->kv_cache_dtype, &dtype, error));
        SMF_TRY(smf_config_set_kv_cache_dtype(*config, dtype, error));
    }
    if (asked->bit_exact >= 0)
        SMF_TRY(smf_config_set_prefix_continuation_bit_exact(*config, asked->bit_exact, error));
    return smf_config_set_limits(*config, asked->max_tokens, asked->context, error);
}

static smf_status build_engine(const request *asked, smf_engine **engine, smf_error *error) {
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    smf_status status = configure(asked, &config, error);
    if (status == SMF_OK)
        status = smf_plan_create(config, NULL, &plan, error);
    if (status == SMF_OK)
        status = smf_build(plan, &asked->options, engine, error);
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return status;
}

static PyObject *build(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
    static char *names[] = {
        "profile_path", "profile_text",   "model_path", "model_text",      "targets",    "dtype",
        "min_driver",   "max_tokens",     "context",    "tensor_parallel", "bit_exact",  "jobs",
        "nvrtc",        "cache_folder",   "no_cache",   "on_progress",     "on_warning", "on_note",
        "metadata",     "kv_cache_dtype", NULL};
    PyObject *nvrtc = NULL, *cache = NULL;
    int no_cache = 0;
    request asked = {.options = {.struct_size = sizeof asked.options,
                                 .on_progress = report_progress,
                                 .on_warning = report_warning,
                                 .on_note = report_note}};
    document *profile = &asked.profile, *model = &asked.model;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O&z#O&z#zzzLLLiiO&O&pOOOy#z:build", names, py_optional_path, &profile->path,
            &profile->text, &profile->size, py_optional_path, &model->path, &model->text, &model->size,
            &asked.targets, &asked.dtype, &asked.min_driver, &asked.max_tokens, &asked.context,
            &asked.tensor_parallel, &asked.bit_exact, &asked.options.jobs, py_optional_path, &nvrtc,
            py_optional_path, &cache, &no_cache, &asked.on_progress, &asked.on_warning, &asked.on_note,
            &asked.metadata, &asked.metadata_bytes, &asked.kv_cache_dtype))
        return NULL;
    asked.options.nvrtc_path = py_path(nvrtc);
    asked.options.cache_folder = py_path(cache);
    asked.options.no_cache = no_cache;
    asked.options.user = &asked;

    smf_engine *engine = NULL;
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(build_engine(&asked, &engine, &error));
    Py_XDECREF(profile->path);
    Py_XDECREF(model->path);
    Py_XDECREF(nvrtc);
    Py_XDECREF(cache);
    return status == SMF_OK ? py_wrap_engine(engine) : py_raise(&error);
}

PyMethodDef py_builder_functions[] = {{"build", PY_METHOD(build), METH_VARARGS | METH_KEYWORDS, NULL}, {0}};

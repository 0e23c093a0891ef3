/* The formats of a checkpoint's modules, for a loader that knows them by name. */
#ifndef SMF_CONFIG_MODEL_QUANTISATION_QUERY_H
#define SMF_CONFIG_MODEL_QUANTISATION_QUERY_H

#include "config/document/document.h"
#include "config/model/quantisation/format.h"

typedef struct smf_module_query {
    const char *name, *class_name;
    smf_module_format format; /* the answer */
} smf_module_query;

/* Its texts are constants. */
typedef struct smf_checkpoint_facts {
    const char *method;            /* NULL if the weights are not quantised */
    const char *checkpoint_format; /* GPTQ's, or NULL */
    bool has_fp8_cache;
} smf_checkpoint_facts;

/* The source is a config.json or its folder, of any family. A scheme that a build would refuse fails with
 * SMF_ERROR_UNSUPPORTED. */
smf_status smf_query_module_formats(smf_source source, smf_module_query *modules, size_t count,
                                    smf_checkpoint_facts *facts, smf_error *error);
/* The files beside a config that may hold its settings, and NULL past the last. */
const char *smf_quantisation_file_at(size_t index);

#endif

#include "support/report.h"

#include <stdio.h>
#include <string.h>

void sim_error_append_list(sim_error *error, const char *format, va_list arguments) {
    size_t used = strlen(error->message);
    (void)vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
}

void sim_error_append(sim_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sim_error_append_list(error, format, arguments);
    va_end(arguments);
}

CUresult sim_error_set(sim_error *error, CUresult code, const char *format, ...) {
    if (error->code == CUDA_SUCCESS) {
        error->code = code;
        error->message[0] = '\0';
        va_list arguments;
        va_start(arguments, format);
        sim_error_append_list(error, format, arguments);
        va_end(arguments);
    }
    return code;
}

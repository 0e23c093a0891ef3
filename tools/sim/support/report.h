// How the parts of the simulator hand errors and warnings to the driver.
#ifndef SMF_SIM_SUPPORT_REPORT_H
#define SMF_SIM_SUPPORT_REPORT_H

#include <cuda.h>
#include <stdarg.h>

#define SIM_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum {
    SIM_MESSAGE_SIZE = 1024
};

// Keeps the first error it is given.
typedef struct sim_error {
    CUresult code;
    char message[SIM_MESSAGE_SIZE];
} sim_error;

// Returns `code`.
CUresult sim_error_set(sim_error *error, CUresult code, const char *format, ...) SIM_PRINTF(3);

void sim_error_append(sim_error *error, const char *format, ...) SIM_PRINTF(2);
void sim_error_append_list(sim_error *error, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

#endif

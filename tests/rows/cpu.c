#include "cpu/kernels.h"
#include "ops/kind.h"
#include "support/support.h"

enum {
    COUNT = 4096
};

static void activate_a_range(const smf_cpu_kernels *kernels, int function, float values[COUNT]) {
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(2 * i - COUNT) * 0.0123F;
    kernels->activate((smf_activation_function)function, values, COUNT);
}

Test(cpu, every_instruction_set_activates_to_the_same_bits) {
    static float portable[COUNT], values[COUNT];
    for (int function = 0; function <= SMF_ACTIVATION_SWIGLU_OAI; function++) {
        activate_a_range(&smf_cpu_portable, function, portable);
        for (size_t i = 0; smf_cpu_kernels_at(i); i++) {
            activate_a_range(smf_cpu_kernels_at(i), function, values);
            cr_assert_arr_eq(values, portable, sizeof values, "function %d on %s", function,
                             smf_cpu_kernels_at(i)->name);
        }
    }
}

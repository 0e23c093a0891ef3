#include "cpu/backend.h"
#include "internal/support.h"
#include "recurrent/calls.h"

static seeded_call run_on(const smf_cpu_kernels *kernels, int threads, const smf_op_desc *op,
                          smf_arena *arena) {
    smf_error error;
    smf_cpu *cpu = NULL;
    seeded_call made = seeded_call_of(op, 3, 21, arena);
    *(smf_dtype *)((char *)&made.call.args + made.call.kind->out_dtype.offset) = SMF_DTYPE_F32;
    ASSERT_OK(smf_cpu_create(threads, &cpu, &error));
    cpu->kernels = kernels;
    ASSERT_OK(smf_cpu_call(cpu, op, &made.call.args, &error));
    smf_cpu_destroy(cpu);
    return made;
}

static void check_same_bits(smf_op_desc op) {
    SMF_SCOPED_ARENA(arena);
    op.input_dtype = op.weight_dtype = op.output_dtype = SMF_DTYPE_F32;
    seeded_call portable = run_on(&smf_cpu_portable, 1, &op, &arena),
                before = seeded_call_of(&op, 3, 21, &arena);
    const size_t outputs[] = {operand_index(&portable, "y"), operand_index(&portable, "state")};
    for (size_t set = 0; smf_cpu_kernels_at(set); set++) {
        seeded_call other = run_on(smf_cpu_kernels_at(set), 3, &op, &arena);
        for (const size_t *i = outputs; i < outputs + SMF_COUNT_OF(outputs); i++) {
            cr_assert_arr_neq(other.memory[*i], before.memory[*i], other.bytes[*i]);
            cr_assert_arr_eq(other.memory[*i], portable.memory[*i], other.bytes[*i], "%s",
                             smf_cpu_kernels_at(set)->name);
        }
    }
}

Test(cpu, every_instruction_set_and_thread_count_gives_the_same_bits) {
    check_same_bits((smf_op_desc){.kind = SMF_OP_CONVOLUTION, .width = 1101, .taps = 4});
    smf_op_desc op = {.kind = SMF_OP_RECURRENCE, .heads = 4, .kv_heads = 2, .head_dim = 72, .value_dim = 40};
    check_same_bits(op);
    op.rule = SMF_RULE_MAMBA2;
    op.step_max = 1.5;
    check_same_bits(op);
}

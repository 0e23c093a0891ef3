#include "ptx/types.h"

#include "support/bits.h"

const sim_type_info sim_types[SIM_NO_TYPE] = {
#define SIM_TYPE_ROW(constant, spelling, bits, kind, format, elements)                                       \
    {spelling, format, bits, kind, elements},
    SIM_TYPES(SIM_TYPE_ROW)
#undef SIM_TYPE_ROW
};

sim_type sim_type_named(sim_text spelling) {
    unsigned type = 0;
    while (type < SIM_NO_TYPE && !sim_text_is(spelling, sim_types[type].spelling)) {
        type++;
    }
    return (sim_type)type;
}

double sim_type_decode(sim_type type, uint64_t bits) {
    return type == SIM_F64 ? sim_double(bits) : sim_format_decode(sim_types[type].format, (uint32_t)bits);
}

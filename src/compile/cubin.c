/* A cubin is an ELF file. Its section .nv.info is a list of attributes: a format, a code and a 16-bit value,
 * which for one format is the size of the data that follows. */
#include "compile/cubin.h"

#include "base/arithmetic.h"
#include "engine/format.h"

#include <elf.h>
#include <string.h>

enum {
    ATTRIBUTE_HEADER_BYTES = 4,
    FORMAT_WITH_DATA = 4,
    FUNCTION_VALUE_BYTES = 8, /* u32 symbol, u32 value */
    CODE_FRAME_SIZE = 0x11,
    CODE_REGISTERS = 0x2f,
};

/* Empty if the range is not all inside. */
static smf_bytes part_of(smf_bytes whole, uint64_t offset, uint64_t size) {
    bool fits = offset <= whole.size && size <= whole.size - offset;
    return fits ? (smf_bytes){whole.data + offset, size} : (smf_bytes){whole.data, 0};
}

static bool copy_part(void *to, smf_bytes whole, uint64_t offset, size_t size) {
    smf_bytes part = part_of(whole, offset, size);
    memcpy(to, part.data, part.size);
    return part.size == size;
}

static void raise_to(int32_t *figure, uint64_t value) {
    *figure = (int32_t)smf_max(*figure, (int64_t)(value < INT32_MAX ? value : INT32_MAX));
}

static void read_attributes(smf_bytes info, smf_cubin_resources *resources) {
    uint8_t header[ATTRIBUTE_HEADER_BYTES];
    for (size_t at = 0; copy_part(header, info, at, sizeof header);) {
        size_t size = header[0] == FORMAT_WITH_DATA ? smf_load_le(header + 2, 2) : 0;
        smf_bytes data = part_of(info, at + sizeof header, size);
        at += sizeof header + size;
        if (data.size == FUNCTION_VALUE_BYTES && header[1] == CODE_REGISTERS)
            raise_to(&resources->registers, smf_load_le(data.data + 4, 4));
        if (data.size == FUNCTION_VALUE_BYTES && header[1] == CODE_FRAME_SIZE)
            raise_to(&resources->stack_bytes, smf_load_le(data.data + 4, 4));
    }
}

static bool is_named(smf_bytes names, const Elf64_Shdr *section, const char *prefix, const char *rest) {
    size_t prefix_size = strlen(prefix), rest_size = strlen(rest) + 1;
    smf_bytes name = part_of(names, section->sh_name, prefix_size + rest_size);
    return name.size > 0 && memcmp(name.data, prefix, prefix_size) == 0 &&
           memcmp(name.data + prefix_size, rest, rest_size) == 0;
}

static bool section_at(smf_bytes file, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section) {
    return copy_part(section, file, header->e_shoff + index * sizeof *section, sizeof *section);
}

smf_status smf_cubin_read(const void *cubin, size_t size, const char *entry, smf_cubin_resources *resources,
                          smf_error *error) {
    smf_bytes file = {cubin, size};
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!copy_part(&header, file, 0, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        !section_at(file, &header, header.e_shstrndx, &section))
        return SMF_FAIL(error, SMF_ERROR_COMPILER, "its cubin is not an ELF file");
    smf_bytes names = part_of(file, section.sh_offset, section.sh_size);

    *resources = (smf_cubin_resources){0};
    bool has_entry = false;
    for (size_t i = 0; i < header.e_shnum && section_at(file, &header, i, &section); i++) {
        has_entry |= is_named(names, &section, ".text.", entry);
        if (is_named(names, &section, ".nv.shared.", entry))
            raise_to(&resources->shared_bytes, section.sh_size);
        if (is_named(names, &section, ".nv.info", ""))
            read_attributes(part_of(file, section.sh_offset, section.sh_size), resources);
    }
    if (!has_entry || resources->registers == 0)
        return SMF_FAIL(error, SMF_ERROR_COMPILER,
                        "its cubin has no entry point %s; check the spelling of entry, and declare it extern "
                        "\"C\" __global__",
                        entry);
    return SMF_OK;
}

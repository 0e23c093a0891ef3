// cuTensorMapEncodeTiled, with the rules that cuda.h gives for it.
#include "driver/state.h"

#include "internal/engines.h"
#include "machine/tensor_map.h"

enum {
    LARGEST_BOX = 256,
    LARGEST_STEP = 8,
    ALIGNMENT = 16,
    PADDED_BOX = 128, // values
    SMALL_TENSOR_BYTES = 128 << 10
};

// What CUDA 12.8 added for Blackwell, so that older headers will do.
enum {
    TYPE_16U4_ALIGN8B = 13,
    TYPE_16U4_ALIGN16B,
    TYPE_16U6_ALIGN16B
};
enum {
    SWIZZLE_128B_ATOM_32B = 4,
    SWIZZLE_128B_ATOM_32B_FLIP_8B,
    SWIZZLE_128B_ATOM_64B
};

#define BAD_MAP(...) SIM_REFUSE(CUDA_ERROR_INVALID_VALUE, "bad tensor map: " __VA_ARGS__)

typedef struct request {
    unsigned type;
    uint32_t rank;
    uint64_t address;
    const cuuint64_t *extents;
    const cuuint64_t *strides;
    const cuuint32_t *box;
    const cuuint32_t *steps;
    CUtensorMapInterleave interleave;
    unsigned swizzle;
    CUtensorMapL2promotion promotion;
    CUtensorMapFloatOOBfill fill;
} request;

// By CUtensorMapDataType, up to FLOAT32_FTZ; the later ones change values as they load.
static const uint8_t element_sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4};

// By CUtensorMapSwizzle.
static const struct {
    uint8_t row_bytes, atom_bytes;
} swizzles[] = {{0, 16}, {32, 16}, {64, 16}, {128, 16}, {128, 32}, {128, 32}, {128, 64}};

static unsigned sub_byte_bits(const request *wanted) {
    return wanted->type < TYPE_16U4_ALIGN8B ? 0 : wanted->type == TYPE_16U6_ALIGN16B ? 6 : 4;
}

static CUresult check_sub_byte(const request *wanted) {
    if (wanted->type == TYPE_16U4_ALIGN8B) {
        return wanted->extents[0] % 2 || wanted->box[0] % 2
                   ? BAD_MAP("packed fp4 needs an even extent and box in dimension 0")
                   : CUDA_SUCCESS;
    }
    uint64_t alignment = wanted->address;
    for (unsigned axis = 1; axis < wanted->rank; axis++) {
        alignment |= wanted->strides[axis - 1];
    }
    if (alignment % 32) {
        return BAD_MAP("padded fp4 and fp6 need an address and strides that are multiples of 32 bytes");
    }
    if (wanted->extents[0] % PADDED_BOX || wanted->box[0] != PADDED_BOX) {
        return BAD_MAP(
            "padded fp4 and fp6 need a box of 128 in dimension 0, and an extent that is a multiple of it");
    }
    bool fits = wanted->swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ||
                wanted->swizzle == CU_TENSOR_MAP_SWIZZLE_128B || wanted->swizzle == SWIZZLE_128B_ATOM_32B;
    return fits ? CUDA_SUCCESS : BAD_MAP("padded fp4 and fp6 load with no swizzle, or one of 128 bytes");
}

static CUresult check_modes(const request *wanted) {
    bool has_blackwell_modes = smf_device_cc(&sim_current_device()->properties) >= 100;
    if (wanted->type > (has_blackwell_modes ? TYPE_16U6_ALIGN16B : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ) ||
        (unsigned)wanted->interleave > CU_TENSOR_MAP_INTERLEAVE_32B ||
        wanted->swizzle > (has_blackwell_modes ? SWIZZLE_128B_ATOM_64B : CU_TENSOR_MAP_SWIZZLE_128B) ||
        (unsigned)wanted->promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B ||
        (unsigned)wanted->fill > CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA) {
        return BAD_MAP("unknown type, interleave, swizzle, promotion or fill, or one that this device lacks");
    }
    if (wanted->fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE &&
        (wanted->type < CU_TENSOR_MAP_DATA_TYPE_FLOAT16 || sub_byte_bits(wanted))) {
        return BAD_MAP("an integer type cannot be filled with NaN");
    }
    if (wanted->interleave != CU_TENSOR_MAP_INTERLEAVE_NONE && wanted->rank < 3) {
        return BAD_MAP("an interleaved tensor has at least 3 dimensions");
    }
    if (wanted->interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
        wanted->swizzle == SWIZZLE_128B_ATOM_32B_FLIP_8B ||
        (wanted->type >= SIM_COUNT_OF(element_sizes) && !sub_byte_bits(wanted))) {
        return SIM_REFUSE(
            CUDA_ERROR_NOT_SUPPORTED,
            "the simulator has no interleaved or tf32 tensor maps, nor the swizzle that flips 8 bytes");
    }
    return sub_byte_bits(wanted) ? check_sub_byte(wanted) : CUDA_SUCCESS;
}

static CUresult add_axis(sim_tensor_map *map, const request *wanted, unsigned axis) {
    uint64_t extent = wanted->extents[axis];
    uint32_t box = wanted->box[axis];
    uint32_t step = wanted->steps[axis];
    uint64_t stride = axis > 0          ? wanted->strides[axis - 1]
                      : map->value_bits ? 1
                                        : element_sizes[wanted->type];
    if (extent == 0 || extent > UINT64_C(1) << 32) {
        return BAD_MAP("dimension %u has %llu elements; it must have from 1 to 2^32", axis,
                       (unsigned long long)extent);
    }
    if (axis > 0 && (stride % ALIGNMENT || stride >> 40)) {
        return BAD_MAP("the stride of dimension %u is %llu; it must be a multiple of 16 below 2^40", axis,
                       (unsigned long long)stride);
    }
    if (box == 0 || box > LARGEST_BOX || step == 0 || step > LARGEST_STEP) {
        return BAD_MAP("dimension %u has a box of %u in steps of %u; the limits are 1 to %d and 1 to %d",
                       axis, box, step, LARGEST_BOX, LARGEST_STEP);
    }
    step = axis == 0 ? 1 : step;
    if (axis == 0 && map->value_bits) {
        extent = extent * map->value_bits / 8;
        box = box * map->value_bits / 8;
    }
    map->last_index[axis] = (uint32_t)(extent - 1);
    map->strides[axis] = stride;
    map->box[axis] = (uint16_t)((box + step - 1) / step);
    map->steps[axis] = (uint8_t)step;
    return CUDA_SUCCESS;
}

static CUresult check_box(const sim_tensor_map *map) {
    uint64_t bytes = sim_shared_row_bytes(map);
    if (bytes % ALIGNMENT || (map->swizzle && bytes > map->swizzle)) {
        return BAD_MAP(
            "a row of the box has %u bytes; it must be a multiple of 16, and no wider than any swizzle",
            (unsigned)bytes);
    }
    for (unsigned axis = 1; axis < map->rank; axis++) {
        bytes *= map->box[axis];
    }
    return bytes > sim_current_device()->properties.shared_memory_per_sm_bytes
               ? BAD_MAP("the box is larger than shared memory")
               : CUDA_SUCCESS;
}

// Do the elements fill their span exactly once, in some order of the axes?
static bool is_dense(const sim_tensor_map *map) {
    uint64_t filled = map->strides[0];
    unsigned placed = 0;
    for (unsigned pass = 0; pass < map->rank; pass++) {
        for (unsigned axis = 0; axis < map->rank; axis++) {
            if (!(placed >> axis & 1) && (map->last_index[axis] == 0 || map->strides[axis] == filled)) {
                filled *= map->last_index[axis] + UINT64_C(1);
                placed |= 1U << axis;
            }
        }
    }
    return placed + 1 == 1U << map->rank;
}

// NVIDIA's condition is an allocation under 128 KB. Another run may give the tensor one that is no larger
// than its span, so the span decides here.
static bool is_small(const sim_tensor_map *map) {
    uint64_t last = 0;
    for (unsigned axis = 0; axis < map->rank; axis++) {
        last += map->last_index[axis] * sim_min(map->strides[axis], SMALL_TENSOR_BYTES);
    }
    return last < SMALL_TENSOR_BYTES;
}

static void add_blackwell_bug(sim_tensor_map *map) {
    int major = (int)smf_device_cc(&sim_current_device()->properties) / 10;
    if (major >= 10 && major <= 12) {
        map->flags = SIM_MAP_BLACKWELL_BIT;
        map->needs_workaround = is_small(map) && !is_dense(map);
    }
}

static CUresult encode(CUtensorMap *result, const request *wanted) {
    if (!(smf_device_features(&sim_current_device()->properties) & SMF_FEATURE_TMA)) {
        return SIM_REFUSE(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need compute capability 9.0 or higher");
    }
    if (!result || (uintptr_t)result % SIM_TENSOR_MAP_ALIGNMENT) {
        return BAD_MAP("the map itself must be aligned to %d bytes", SIM_TENSOR_MAP_ALIGNMENT);
    }
    if (wanted->rank == 0 || wanted->rank > SIM_MAX_RANK || !wanted->extents || !wanted->box ||
        !wanted->steps || (wanted->rank > 1 && !wanted->strides)) {
        return BAD_MAP("it needs from 1 to %d dimensions, and their arrays", SIM_MAX_RANK);
    }
    if (wanted->address == 0 || wanted->address % ALIGNMENT) {
        return BAD_MAP("the tensor's address must be aligned to 16 bytes");
    }
    SIM_TRY(check_modes(wanted));
    sim_tensor_map map = {.address = wanted->address,
                          .rank = (uint8_t)wanted->rank,
                          .fills_nan = wanted->fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE};
    map.swizzle = swizzles[wanted->swizzle].row_bytes;
    map.swizzle_atom = swizzles[wanted->swizzle].atom_bytes;
    map.value_bits = (uint8_t)sub_byte_bits(wanted);
    map.granule_bytes = (uint8_t)(wanted->type > TYPE_16U4_ALIGN8B ? 2 * map.value_bits : ALIGNMENT);
    for (unsigned axis = 0; axis < wanted->rank; axis++) {
        SIM_TRY(add_axis(&map, wanted, axis));
    }
    SIM_TRY(check_box(&map));
    add_blackwell_bug(&map);
    map.checksum = sim_tensor_map_checksum(&map);
    memset((char *)result, 0, SIM_TENSOR_MAP_SIZE);
    memcpy((char *)result, &map, sizeof map);
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                           cuuint32_t tensorRank, void *globalAddress,
                                           const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                           const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                           CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                           CUtensorMapL2promotion l2Promotion,
                                           CUtensorMapFloatOOBfill oobFill) {
    request wanted = {tensorDataType, tensorRank,    (uintptr_t)globalAddress,
                      globalDim,      globalStrides, boxDim,
                      elementStrides, interleave,    swizzle,
                      l2Promotion,    oobFill};
    return SIM_CALL(SIM_NEEDS_CONTEXT, encode(tensorMap, &wanted));
}

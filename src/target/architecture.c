#include "target/architecture.h"

#include "base/arithmetic.h"

#include <string.h>

enum {
    KIB = 1024,
    THOR_BEFORE_CUDA_13 = 101,

    TURING_SET = SMF_FEATURE_FP16 | SMF_FEATURE_TENSOR_CORES,
    AMPERE_SET = TURING_SET | SMF_FEATURE_CP_ASYNC | SMF_FEATURE_MMA_K16 | SMF_FEATURE_BF16_MMA |
                 SMF_FEATURE_WARP_REDUCE,
    ADA_SET = AMPERE_SET | SMF_FEATURE_FP8_MMA,
    HOPPER_SET = ADA_SET | SMF_FEATURE_CLUSTERS | SMF_FEATURE_TMA | SMF_FEATURE_DEPENDENT_LAUNCH,
    RT = SMF_FEATURE_RT_CORES,
    WGMMA = SMF_FEATURE_WGMMA,
    TC5 = SMF_FEATURE_TCGEN05,
    SM120_SET = HOPPER_SET | RT | SMF_FEATURE_SCALED_MMA,
    OF_A_FAMILY = TC5 | SMF_FEATURE_SCALED_MMA,
};

#define TARGET(number) SMF_CC_SM##number, "sm_" #number

/* In ascending order. The columns follow smf_architecture. */
/* clang-format off */
static const smf_architecture architectures[] = {
    /*            family       typical     Tegra  features            threads     registers  shared per SM, block, reserved  NVRTC  driver  16-bit    fp8       FLOP */
    {TARGET(75),  "Turing",    "t4",       false, TURING_SET | RT,    1024, 16,   64 * KIB,   64 * KIB,  64 * KIB, 0,        12000, 10000,  {8, 24},  {0, 0},   1024},
    {TARGET(80),  "Ampere",    "a100",     false, AMPERE_SET,         2048, 32,   64 * KIB,  164 * KIB, 163 * KIB, KIB,      12000, 11000,  {8, 24},  {0, 0},   2048},
    {TARGET(86),  "Ampere",    "rtx-3090", false, AMPERE_SET | RT,    1536, 16,   64 * KIB,  100 * KIB,  99 * KIB, KIB,      12000, 11010,  {8, 24},  {0, 0},   512},
    {TARGET(87),  "Ampere",    "orin",     true,  AMPERE_SET,         1536, 16,   64 * KIB,  164 * KIB, 163 * KIB, KIB,      12000, 11040,  {8, 24},  {0, 0},   2048},
    {TARGET(88),  "Ampere",    "t239",     true,  AMPERE_SET,         1536, 16,   64 * KIB,  100 * KIB,  99 * KIB, KIB,      13000, 13000,  {8, 24},  {0, 0},   1024},
    {TARGET(89),  "Ada",       "rtx-4090", false, ADA_SET | RT,       1536, 24,   64 * KIB,  100 * KIB,  99 * KIB, KIB,      12000, 11080,  {8, 24},  {16, 13}, 512},
    {TARGET(90),  "Hopper",    "h100",     false, HOPPER_SET | WGMMA, 2048, 32,   64 * KIB,  228 * KIB, 227 * KIB, KIB,      12000, 11080,  {16, 25}, {32, 13}, 4096},
    {TARGET(100), "Blackwell", "b200",     false, HOPPER_SET | TC5,   2048, 32,   64 * KIB,  228 * KIB, 227 * KIB, KIB,      12080, 12080,  {16, 25}, {0, 0},   8192},
    {TARGET(103), "Blackwell", "b300",     false, HOPPER_SET | TC5,   2048, 32,   64 * KIB,  228 * KIB, 227 * KIB, KIB,      12090, 12090,  {16, 25}, {0, 0},   8192},
    {TARGET(107), "Rubin",     "vr200",    false, HOPPER_SET | TC5,   1024, 16,   64 * KIB,  228 * KIB, 227 * KIB, KIB,      13040, 13040,  {16, 25}, {0, 0},   8192},
    {TARGET(110), "Blackwell", "thor",     true,  HOPPER_SET | TC5,   1536, 24,   64 * KIB,  228 * KIB, 227 * KIB, KIB,      13000, 13000,  {16, 25}, {0, 0},   8192},
    {TARGET(120), "Blackwell", "rtx-5090", false, SM120_SET,          1536, 24,   64 * KIB,  100 * KIB,  99 * KIB, KIB,      12080, 12080,  {16, 25}, {32, 25}, 512},
    {TARGET(121), "Blackwell", "gb10",     false, SM120_SET,          1536, 24,   64 * KIB,  100 * KIB,  99 * KIB, KIB,      12090, 12090,  {16, 25}, {32, 25}, 1024},
};
/* clang-format on */
_Static_assert(SMF_COUNT_OF(architectures) <= SMF_MAX_ARCHITECTURES, "raise SMF_MAX_ARCHITECTURES");

/* No target serves these, but a probe still reports what they have. */
static const struct {
    int cc;
    unsigned features;
} retired[] = {
    {53, SMF_FEATURE_FP16},
    {60, SMF_FEATURE_FP16},
    {61, SMF_FEATURE_FP16},
    {62, SMF_FEATURE_FP16},
    {70, SMF_FEATURE_FP16 | SMF_FEATURE_TENSOR_CORES},
    {72, SMF_FEATURE_FP16 | SMF_FEATURE_TENSOR_CORES},
};

smf_compute_capability smf_compute_capability_at(size_t index) {
    return index < SMF_COUNT_OF(architectures) ? architectures[index].cc : SMF_CC_NONE;
}

const smf_architecture *smf_architecture_find(smf_compute_capability cc) {
    for (size_t i = 0; i < SMF_COUNT_OF(architectures); i++)
        if (architectures[i].cc == cc)
            return &architectures[i];
    return NULL;
}

const smf_architecture *smf_architecture_serving(smf_compute_capability cc) {
    const smf_architecture *serving = NULL;
    for (size_t i = 0; i < SMF_COUNT_OF(architectures); i++) {
        const smf_architecture *row = &architectures[i];
        bool is_portable = !row->is_tegra && !(row->features & SMF_FEATURE_WGMMA);
        if (row->cc == cc || (row->cc < cc && is_portable))
            serving = row;
    }
    return serving;
}

int smf_architecture_renumbered(int cc) {
    return cc == THOR_BEFORE_CUDA_13 ? SMF_CC_SM110 : cc;
}

bool smf_is_tegra(smf_compute_capability cc) {
    const smf_architecture *architecture =
        smf_architecture_find((smf_compute_capability)smf_architecture_renumbered((int)cc));
    return architecture && architecture->is_tegra;
}

bool smf_cubin_carries_over(smf_compute_capability from, smf_compute_capability to) {
    return from == to || (from < to && from / 10 == to / 10 && !smf_is_tegra(from) && !smf_is_tegra(to));
}

/* TU116 and TU117 chips report 7.5 like the rest of Turing, so only the product's name tells. */
static bool is_turing_without_tensor_cores(const char *name) {
    if (strstr(name, "GTX 16") || strstr(name, "CMP 30HX") || strstr(name, "DGX Display"))
        return true;
    for (const char *word = name; *word; word += strspn(word, " ")) {
        size_t letters = strncmp(word, "MX", 2) == 0 ? 2 : word[0] == 'T';
        /* MX450 and T400 to T2000, but not T4 or T40. */
        if (letters > 0 && strspn(word + letters, "0123456789") >= 3)
            return true;
        word += strcspn(word, " ");
    }
    return false;
}

unsigned smf_device_features(const smf_device_properties *device) {
    smf_compute_capability cc = smf_device_cc(device);
    for (size_t i = 0; i < SMF_COUNT_OF(retired); i++)
        if (retired[i].cc == (int)cc)
            return retired[i].features;
    const smf_architecture *architecture = smf_architecture_serving(cc);
    if (!architecture)
        return 0;
    if (cc == SMF_CC_SM75 && is_turing_without_tensor_cores(device->name))
        return architecture->features & ~(unsigned)(SMF_FEATURE_TENSOR_CORES | RT);
    /* That a card runs another's PTX says nothing about its RT cores. */
    return architecture->cc == cc ? architecture->features : architecture->features & ~(unsigned)RT;
}

unsigned smf_planned_features(const smf_architecture *architecture, const smf_device_properties *device) {
    unsigned features = architecture->features;
    if (!device->capabilities.tensor_cores)
        features &= ~(unsigned)(SMF_FEATURE_TENSOR_CORES | SMF_FEATURE_FP8_MMA | OF_A_FAMILY);
    /* A card outside the target's family needs portable PTX. sm_107 is what serves unknown successors so. */
    if (architecture->cc == SMF_CC_SM107 || !smf_cubin_carries_over(architecture->cc, smf_device_cc(device)))
        features &= ~(unsigned)OF_A_FAMILY;
    return features;
}

const char *smf_feature_name(smf_feature feature) {
    switch (feature) {
    case SMF_FEATURE_CP_ASYNC: return "cp.async";
    case SMF_FEATURE_MMA_K16: return "mma.m16n8k16";
    case SMF_FEATURE_BF16_MMA: return "bf16 mma";
    case SMF_FEATURE_FP8_MMA: return "fp8 mma";
    case SMF_FEATURE_CLUSTERS: return "clusters";
    case SMF_FEATURE_TMA: return "TMA";
    case SMF_FEATURE_WGMMA: return "wgmma";
    case SMF_FEATURE_DEPENDENT_LAUNCH: return "dependent launch";
    case SMF_FEATURE_FP16: return "fp16 arithmetic";
    case SMF_FEATURE_TENSOR_CORES: return "tensor cores";
    case SMF_FEATURE_RT_CORES: return "RT cores";
    case SMF_FEATURE_WARP_REDUCE: return "redux.sync";
    case SMF_FEATURE_TCGEN05: return "tcgen05";
    case SMF_FEATURE_SCALED_MMA: return "block-scaled mma";
    }
    return "an unknown feature";
}

smf_nvrtc_fit smf_nvrtc_fit_for(smf_compute_capability target, int min_driver, bool is_family_specific,
                                int nvrtc_version) {
    const smf_architecture *architecture = smf_architecture_find(target);
    if (architecture && nvrtc_version < architecture->min_nvrtc)
        return SMF_NVRTC_UNFIT;
    /* No such card runs on a driver that does not know it, so that one need not be served. */
    int64_t oldest = smf_max(min_driver, architecture ? architecture->min_driver : 0);
    bool loads_ptx = min_driver == 0 || nvrtc_version <= oldest;
    if (!loads_ptx && nvrtc_version / 1000 != oldest / 1000)
        return SMF_NVRTC_UNFIT;
    if (is_family_specific && nvrtc_version < SMF_FIRST_NVRTC_WITH_FAMILIES)
        return SMF_NVRTC_FITS_OWN_DEVICE;
    return loads_ptx ? SMF_NVRTC_FITS : SMF_NVRTC_FITS_CUBINS;
}

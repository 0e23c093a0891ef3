#include "target/cuda_version.h"

#include "base/arithmetic.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    IMPLAUSIBLE_MAJOR = 30, /* 86 is more likely a target than CUDA 86 */
    BRANCH_WIDTH = 5,       /* Windows numbers a branch's drivers upwards from it: 620 has 621.01 */
    JETPACK_6 = 540,        /* Jetson's own branch, which had CUDA 12.2 until 540.4 */
    JETPACK_6_1_MINOR = 4,
    JETPACK_6_1_CUDA = 12060,
};

static const struct {
    int release, version;
} releases[] = {
    {410, 10000}, {418, 10010}, {440, 10020}, {450, 11000}, {455, 11010}, {460, 11020}, {465, 11030},
    {470, 11040}, {495, 11050}, {510, 11060}, {515, 11070}, {520, 11080}, {525, 12000}, {530, 12010},
    {535, 12020}, {545, 12030}, {550, 12040}, {555, 12050}, {560, 12060}, {565, 12070}, {570, 12080},
    {575, 12090}, {580, 13000}, {590, 13010}, {595, 13020}, {610, 13030}, {615, 13040}, {620, 13050},
};

/* The branches that each cuda-compat package runs on, as NVIDIA's container images list them. */
static const struct {
    int version, branches[5];
} compat_packages[] = {
    {13000, {535, 550, 565, 570, 575}},
    {13020, {535, 570, 580, 590}},
};

smf_version_text smf_cuda_version_text(int version) {
    smf_version_text result;
    smf_format(result.text, sizeof result.text, "%d.%d", version / 1000, version % 1000 / 10);
    return result;
}

int smf_driver_release(int version) {
    for (size_t i = 0; i < SMF_COUNT_OF(releases); i++)
        if (releases[i].version == version)
            return releases[i].release;
    return 0;
}

int smf_newest_driver(void) {
    return releases[SMF_COUNT_OF(releases) - 1].version;
}

bool smf_cuda_version_is_plausible(int version) {
    int newest = smf_newest_driver();
    return version > newest ? version / 1000 <= newest / 1000 + 1 : smf_driver_release(version) != 0;
}

int smf_compat_package(int installed, int needed) {
    int branch = smf_driver_release(installed);
    for (size_t i = 0; branch && i < SMF_COUNT_OF(compat_packages); i++)
        for (size_t j = 0; j < SMF_COUNT_OF(compat_packages[i].branches); j++)
            if (compat_packages[i].version >= needed && compat_packages[i].branches[j] == branch)
                return compat_packages[i].version;
    return 0;
}

/* Up to three numbers with dots between; those that are left out stay as they are. */
static bool read_dotted(const char *text, int numbers[3]) {
    text += *text == 'R' || *text == 'r';
    for (int i = 0; i < 3; i++) {
        size_t length = strspn(text, "0123456789");
        if (length == 0 || length > 3)
            return false;
        numbers[i] = (int)strtol(text, NULL, 10);
        if (text[length] != '.')
            return text[length] == '\0';
        text += length + 1;
    }
    return false;
}

bool smf_driver_is_past_table(const char *text) {
    int numbers[3] = {0};
    return read_dotted(text, numbers) &&
           numbers[0] >= releases[SMF_COUNT_OF(releases) - 1].release + BRANCH_WIDTH;
}

smf_status smf_cuda_version_parse(const char *text, int *version, smf_error *error) {
    int numbers[3] = {0};
    bool is_valid = read_dotted(text, numbers);
    if (is_valid && numbers[0] >= 10 && numbers[0] < IMPLAUSIBLE_MAJOR && numbers[1] < 100) {
        *version = 1000 * numbers[0] + 10 * numbers[1];
        return SMF_OK;
    }
    if (is_valid && numbers[0] == JETPACK_6 && (numbers[1] >= JETPACK_6_1_MINOR || !strchr(text, '.'))) {
        *version = JETPACK_6_1_CUDA;
        return SMF_OK;
    }
    for (size_t i = SMF_COUNT_OF(releases); is_valid && i-- > 0;) {
        if (releases[i].release <= numbers[0]) {
            *version = releases[i].version;
            return SMF_OK;
        }
    }
    return SMF_FAIL(
        error, SMF_ERROR_INPUT,
        "'%.64s' is not a driver version; give a CUDA version, such as 12.8, or a driver's number, "
        "such as 570 or 535.183.01",
        text);
}

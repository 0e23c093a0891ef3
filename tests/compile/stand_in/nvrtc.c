/* A library that answers as NVRTC of the version MAJOR.MINOR, for tests of choosing among several. Every
 * compilation fails as it does without the builtins. */
#pragma GCC visibility push(default)

enum {
    BUILTIN_FAILURE = 7
};

int nvrtcVersion(int *major, int *minor) {
    *major = MAJOR;
    *minor = MINOR;
    return 0;
}

const char *nvrtcGetErrorString(int result) {
    return result ? "failure" : "success";
}

static int fail(void) {
    return BUILTIN_FAILURE;
}

/* The callers' arguments are not looked at. */
#define FAILING(name) int name(void) __attribute__((alias("fail")));
FAILING(nvrtcCreateProgram)
FAILING(nvrtcDestroyProgram)
FAILING(nvrtcCompileProgram)
FAILING(nvrtcGetProgramLogSize)
FAILING(nvrtcGetProgramLog)
FAILING(nvrtcGetPTXSize)
FAILING(nvrtcGetPTX)
FAILING(nvrtcGetCUBINSize)
FAILING(nvrtcGetCUBIN)

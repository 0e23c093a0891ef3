/* Where the toolkit has cuBLASLt's header, our declarations must agree with it. */
#include "bench/peers/cublaslt_abi.h"
#include "support/support.h"

#if __has_include(<cublasLt.h>) && __has_include(<crt/host_defines.h>)
#include <cublasLt.h>
#endif

Test(cublaslt_abi, agrees_with_the_header) {
#if defined(CUBLAS_VERSION) && CUBLAS_VERSION >= 120900
#define COMPARE(ours, theirs, value) cr_assert_eq((int)(ours), (int)(theirs), #theirs);
    LT_CONSTANTS(COMPARE)
    cr_assert_eq(sizeof(lt_heuristic), sizeof(cublasLtMatmulHeuristicResult_t));
    cr_assert_eq(offsetof(lt_heuristic, workspace_bytes),
                 offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
#else
    cr_skip("cublasLt.h 12.9 or later is not installed");
#endif
}

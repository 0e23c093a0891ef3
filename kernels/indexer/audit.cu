// The last launch of every call: attention's audit of the batch. A bad sequence's tokens get no keys.
#include "attention/audit.cuh"
#include "indexer/call.cuh"

namespace smf {

static_assert(kThreads == kAuditThreads, "the audit's loops take this step");

SMF_DEVICE void audit(const IndexerCall &call) {
    audit_batch(call, blockIdx.x, gridDim.x, [&](int token) {
        for (int slot = threadIdx.x; slot < call.top_k; slot += kThreads) {
            call.store_choice(token, slot, -1, not_a_number());
        }
    });
}

SMF_INDEXER_KERNEL(audit)

} // namespace smf

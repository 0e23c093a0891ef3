// The last launch of every call: attention's audit of the batch, and then that of each token's list of keys.
#include "attention/audit.cuh"
#include "latent_attention/call.cuh"

namespace smf {

SMF_DEVICE bool has_bad_list(const LatentCall &call, int token, int keys) {
    const int *list = call.list_of(token);
    return any_index(0, call.top_k, [&](int slot) {
        const int position = list[slot], before = list[max(slot - 1, 0)];
        const bool is_in_order = slot == 0 || (before >= 0 && before < position);
        const bool bad = position < 0 ? slot == 0 : !is_in_order || position >= keys;
        if (bad) {
            report_index(call.index_report, SMF_INDEX_KEY, token, position);
        }
        return bad;
    });
}

SMF_DEVICE void audit(const LatentCall &call) {
    audit_batch(call, blockIdx.x, gridDim.x);
    for (int token = blockIdx.x; kSparse && token < call.tokens; token += gridDim.x) {
        const int keys = call.find(token).keys;
        if (keys > 0 && has_bad_list(call, token, keys)) {
            store_nan(call, token);
        }
    }
}

SMF_LATENT_KERNEL(kAuditThreads, audit)

} // namespace smf

// Selects among the ranks that spread.cu left, with one CTA for each token.
#include "indexer/select.cuh"

namespace smf {

SMF_DEVICE void select_for_token(const IndexerCall &call) {
    const int token = blockIdx.x, keys = call.find(token).keys;
    if (keys > 0) {
        store_choices(call, token, keys, {call.workspace_row(token), keys}, [](int index) { return index; });
    }
}

SMF_INDEXER_KERNEL(select_for_token)

} // namespace smf

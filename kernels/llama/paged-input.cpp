#include "paged-input.h"

#include <algorithm>

namespace engine {

PagedInput::PagedInput(const llama_kv_cache_context& context, const llm_attn_mask& mask, bool causal)
    : cache(*context.kv), mask(mask), causal(causal), reserving(context.ubatches.empty()) {}

bool PagedInput::is_one_pool(const llama_kv_cache_context& context, const ggml_tensor* k, const ggml_tensor* v) {
    const llama_kv_cache& cache = *context.kv;
    const auto in_cache = [&](const ggml_tensor* view) {
        return view->view_src && std::any_of(cache.layers.begin(), cache.layers.end(), [&](const auto& layer) {
                   return view->view_src == layer.k || view->view_src == layer.v;
               });
    };
    return cache.n_stream == 1 && !cache.v_trans && in_cache(k) && in_cache(v);
}

BatchCells PagedInput::cells_of(const llama_ubatch& ubatch) const {
    const llama_non_causal_type type = cache.hparams.non_causal_type;
    const bool sliding = cache.swa_type != LLAMA_SWA_TYPE_NONE;
    const bool stays_causal = type == (sliding ? LLAMA_NON_CAUSAL_TYPE_DENSE_ONLY : LLAMA_NON_CAUSAL_TYPE_SWA_ONLY);
    Visibility visibility{};
    visibility.causal = causal || stays_causal;
    visibility.window = cache.n_swa;
    visibility.window_type = cache.swa_type;
    visibility.sees_whole_batch = !visibility.causal && type == LLAMA_NON_CAUSAL_TYPE_SWA_FULL;
    visibility.as_first_token = mask.block_uniform;
    return find_batch_cells(cache.v_cells[0], ubatch, visibility);
}

const std::vector<RowGroup>& PagedInput::row_groups(ggml_context* context, const llama_ubatch& ubatch) {
    if (!groups.empty()) return groups;
    const std::vector<RowShape> shapes =
        reserving ? std::vector<RowShape>{{0, ubatch.n_tokens, ubatch.n_seqs_unq, cache.get_size()}}
                  : row_shapes(cells_of(ubatch).layout, cache.get_size());
    for (const RowShape& shape : shapes) groups.push_back(make_row_group(context, shape));
    return groups;
}

void PagedInput::set_input(const llama_ubatch* ubatch) {
    batch = cells_of(*ubatch);
    for (const RowGroup& group : groups) {
        // A graph that only stores keys and values leaves them unallocated.
        if (group.rows->buffer) fill_row_group(group, batch, cache.hparams.use_alibi ? ubatch->pos : nullptr);
    }
}

bool PagedInput::can_reuse(const llm_graph_params& params) {
    if (groups.empty()) return true;
    const std::vector<RowShape> shapes = row_shapes(cells_of(params.ubatch).layout, cache.get_size());
    return std::equal(shapes.begin(), shapes.end(), groups.begin(), groups.end(),
                      [](const RowShape& shape, const RowGroup& group) { return shape == group.shape; });
}

}  // namespace engine

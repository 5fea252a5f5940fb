#pragma once

#include "batch-cells.h"
#include "llama-kv-cache.h"
#include "row-groups.h"

namespace engine {

/** A graph's input that tells the layers of one KV cache which cells each token reads. */
class PagedInput : public llm_graph_input_i {
  public:
    PagedInput(const llama_kv_cache_context& context, const llm_attn_mask& mask, bool causal);

    /** Whether `k` and `v` are views of a cache that all sequences share, with one cell a row. */
    static bool is_one_pool(const llama_kv_cache_context& context, const ggml_tensor* k, const ggml_tensor* v);

    const BatchLayout& layout() const { return batch.layout; }

    /** The tensors for backends that attend by rows, made when the first layer asks. */
    const std::vector<RowGroup>& row_groups(ggml_context* context, const llama_ubatch& ubatch);

    void set_input(const llama_ubatch* ubatch) override;
    bool can_reuse(const llm_graph_params& params) override;

  private:
    BatchCells cells_of(const llama_ubatch& ubatch) const;

    const llama_kv_cache& cache;
    const llm_attn_mask& mask;
    const bool causal;
    /** A graph that only sizes the buffers has a batch with no sequences. */
    const bool reserving;
    BatchCells batch;
    std::vector<RowGroup> groups;
};

}  // namespace engine

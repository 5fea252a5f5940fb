#pragma once

#include <future>

#include "llama-kv-cache.h"
#include "sparse-input.h"

namespace engine {

/**
 * The KV pool of a model's attention layers, with the rows that sparse attention keeps for blocks of its cells. A batch
 * can mix chunks of any lengths, and a sequence can be cut or copied at any position.
 */
class PooledCache : public llama_kv_cache {
  public:
    PooledCache(const llama_model& model, const llama_memory_params& params, const llama_cparams& cparams);

    /** Null unless the model has sparse attention. */
    std::unique_ptr<SparseRows> sparse;

    /** The read of n-gram rows that is under way. Replacing it or destroying it waits for its end. */
    std::future<void> reading_ahead;

    /** False if the model has sparse attention that we cannot run. */
    bool is_usable() const { return usable; }

    llama_memory_context_ptr init_batch(llama_batch_allocr& batch, uint32_t most_tokens, bool) override;
    llama_memory_context_ptr init_full() override;
    bool get_can_shift() const override { return false; }

    std::map<ggml_backend_buffer_type_t, size_t> memory_breakdown() const override;

    void state_write(llama_io_write_i& io, llama_seq_id sequence, llama_state_seq_flags flags) const override;
    void state_read(llama_io_read_i& io, llama_seq_id sequence, llama_state_seq_flags flags) override;

    /** Called once a batch's tokens have their cells. */
    virtual void advance(const llama_ubatch& ubatch);

  private:
    bool usable = true;

    bool has_whole_chunks(const llama_ubatch& ubatch) const;
};

class PooledContext : public llama_kv_cache_context {
  public:
    /** For a graph that only measures memory. */
    explicit PooledContext(PooledCache& cache) : llama_kv_cache_context(&cache), cache(cache), reserving(true) {}

    PooledContext(PooledCache& cache, slot_info_vec_t cells, std::vector<llama_ubatch> ubatches)
        : llama_kv_cache_context(&cache, std::move(cells), std::move(ubatches)), cache(cache), reserving(false) {}

    /** Null if the graph is built for a memory of llama.cpp's. */
    static const PooledContext* of(const llama_memory_context_i* context) {
        return dynamic_cast<const PooledContext*>(context);
    }

    bool apply() override {
        if (!llama_kv_cache_context::apply()) return false;
        cache.advance(get_ubatch());
        return true;
    }

    SparseInput& add_input_to(const llm_graph_context& graph) const {
        return SparseInput::add_to(graph, *cache.sparse, reserving);
    }

    PooledCache& cache;

  private:
    const bool reserving;
};

/** The most tokens of one batch that can be taken back: the longest draft of each sequence, or one for each row of
 * logits. */
inline uint32_t most_batch_drafts(const llama_cparams& cparams) {
    return std::min({cparams.n_rs_seq * cparams.n_seq_max, cparams.n_outputs_max, uint32_t(INT16_MAX)});
}

}  // namespace engine

#pragma once

#include <deque>

#include "block-rows.h"
#include "llama-cparams.h"
#include "llama-memory.h"
#include "llama-model.h"
#include "recent-rows.h"

namespace engine {

/** All of a batch that the shapes of a graph's tensors depend on, beside its number of tokens. */
struct StepShape {
    uint32_t chunks;
    /** The cells of its longest sequence and of all of them, rounded up far so that a graph serves many steps. */
    uint32_t depth, total;
    /** A bit for each of `SparseRows::blocks`, set if the batch ends such a block. */
    uint32_t ends_blocks;

    bool operator==(const StepShape& other) const {
        return chunks == other.chunks && depth == other.depth && total == other.total &&
               ends_blocks == other.ends_blocks;
    }
};

/** The token of a batch that ends a block: the `index`th of a chunk. */
struct BlockEnd {
    uint32_t chunk, index;
};

/**
 * What a model with sparse attention keeps beside the cells of a KV pool. Its architecture says which rows those are.
 */
class SparseRows {
  public:
    SparseRows(const llama_model& model, const llama_kv_cells& cells, const RecentRows::Limits& limits, bool no_alloc);

    const llama_model& model;
    std::deque<BlockRows> blocks;
    std::deque<RecentRows> recent;

    void add_blocks(uint32_t ratio) { blocks.emplace_back(ratio, cells, limits.sequences); }
    void add_recent(uint32_t window, bool keeps_batch) { recent.emplace_back(window, keeps_batch, limits); }

    /** Adds a tensor on a layer's device, with the rows of each pool in turn. `kind` tells a layer's tensors apart. */
    void add_tensor(int layer, int kind, ggml_type type, int64_t width, std::initializer_list<RowPool*> pools);
    void allocate();

    ggml_tensor* tensor(int layer, int kind) const { return tensors.at({layer, kind}); }

    /** Gives rows to a batch whose tokens have their cells. `drafts_of` gives how many a sequence can take back. */
    void advance(const llama_ubatch& ubatch, const std::function<uint32_t(llama_seq_id)>& drafts_of,
                 const BatchCheckpoints& checkpoints = {});

    /** These describe the latest batch. */
    std::vector<SequenceChunk> chunks;
    StepShape shape{};
    std::vector<BlockEnd> ends_of(const BlockRows& kind) const;

    /** The shape that needs the most memory. */
    StepShape largest_shape(const llama_ubatch& ubatch) const;

    const llama_kv_cells& cells;

    std::map<ggml_backend_buffer_type_t, size_t> memory_breakdown() const { return buffers.memory_breakdown(); }

  private:
    const RecentRows::Limits limits;
    llama_memory_bufs buffers;
    std::map<ggml_backend_buffer_type_t, ggml_context_ptr> contexts;
    std::map<std::pair<int, int>, ggml_tensor*> tensors;
};

}  // namespace engine

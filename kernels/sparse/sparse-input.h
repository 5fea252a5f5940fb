#pragma once

#include "llama-graph.h"
#include "sparse-attention.h"
#include "sparse-rows.h"

namespace engine {

/** One way in which a graph's tokens choose their cells. Layers that choose alike share it. */
struct Listing {
    Choice choice;
    ggml_tensor* table;
    BatchLayout layout;
    /** The lists of a choice that needs no scores, which are the same for every layer. */
    ggml_tensor* common = nullptr;
};

/** The table of a `Choice` while it is filled. */
class Table {
  public:
    explicit Table(RowList& words, uint32_t tokens) : words(words) { words.resize(Sight::WORDS * tokens); }

    /** The place of the next row that is added. */
    int32_t end() const { return words.size(); }
    void add(const int32_t* rows, size_t count) { words.insert(words.end(), rows, rows + count); }

    /** Adds the rows of all whole blocks of a sequence, each plus `offset`, and returns the place of the first. */
    int32_t add_blocks(const BlockRows& blocks, const RowList& cells, int32_t offset = 0);

    void set(uint32_t token, const Sight& sight) { std::memcpy(&words[Sight::WORDS * token], &sight, sizeof(sight)); }

  private:
    RowList& words;
};

/** A graph's tensors of row numbers. Each comes with the function that fills it for the latest batch of `rows`. */
class SparseInput : public llm_graph_input_i {
  public:
    using Fill = std::function<void(const llama_ubatch&, RowList&)>;

    /** Adds one to a graph. If it is `reserving`, the graph only measures memory, and there is no latest batch. */
    static SparseInput& add_to(const llm_graph_context& graph, const SparseRows& rows, bool reserving);

    const SparseRows& rows;
    const StepShape shape;

    ggml_tensor* indices(size_t size, Fill fill, ggml_type type = GGML_TYPE_I32);

    /** A list of `rows` that keeps its size from one batch to the next. */
    ggml_tensor* indices(size_t size, const RowList& list);

    /** How many blocks of one kind the graph computes. It repeats the last real one if the batch ends fewer. */
    uint32_t block_count(size_t kind) const;

    /**
     * `each` numbers for each of those blocks. `fill` gets a block's last token, and which of its numbers is wanted.
     */
    ggml_tensor* block_indices(size_t kind, uint32_t each, std::function<int32_t(const BlockEnd&, uint32_t)> fill);

    /** The row of each of those blocks, plus `offset`. */
    ggml_tensor* block_rows(size_t kind, int32_t offset = 0);

    /** `list_size` is the most rows that `fill` adds. */
    Listing& listing(const Choice& choice, size_t list_size, std::function<void(Table&)> fill);

    void set_input(const llama_ubatch* ubatch) override;
    bool can_reuse(const llm_graph_params&) override { return rows.shape == shape; }

  private:
    SparseInput(const llm_graph_context& graph, const SparseRows& rows, const StepShape& shape)
        : rows(rows), shape(shape), context(graph.ctx0), tokens(graph.n_tokens) {}

    ggml_context* const context;
    const uint32_t tokens;
    std::vector<std::pair<ggml_tensor*, Fill>> inputs;
    std::deque<Listing> listings;
    RowList filled;
};

/** The tensors of one layer's attention. `k` and `v` are [head size, KV heads, rows], and `v` may be `k`. */
struct SparseLayer {
    ggml_tensor *q, *k, *v, *sinks;
    float scale;
    /** A tensor on the layer's device. */
    const ggml_tensor* home;
    /** Builds the indexer's operands. It is called only if there is a choice to make. */
    std::function<ChoiceOperands()> indexer;
};

/** The result is [head size, heads, tokens]. */
ggml_tensor* attend_sparsely(const llm_graph_context& graph, Listing& listing, const SparseLayer& layer);

/** Whether the device of an indexer's `keys` can run both operations, on a cache `k` that has a row for each cell. */
bool can_attend_sparsely(const llama_hparams& hparams, ggml_tensor* keys, const ggml_tensor* k, ggml_type value_type);

}  // namespace engine

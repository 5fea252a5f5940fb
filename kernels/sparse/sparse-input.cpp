#include "sparse-input.h"

#include "exports.h"
#include "kernel-choice.h"

namespace engine {

int32_t Table::add_blocks(const BlockRows& blocks, const RowList& cells, int32_t offset) {
    const int32_t start = end();
    for (size_t last = blocks.ratio - 1; last < cells.size(); last += blocks.ratio) {
        words.push_back(blocks.row_of(cells[last]) + offset);
    }
    return start;
}

SparseInput& SparseInput::add_to(const llm_graph_context& graph, const SparseRows& rows, bool reserving) {
    const StepShape shape = reserving ? rows.largest_shape(graph.ubatch) : rows.shape;
    return *static_cast<SparseInput*>(graph.res->add_input(llm_graph_input_ptr(new SparseInput(graph, rows, shape))));
}

ggml_tensor* SparseInput::indices(size_t size, Fill fill, ggml_type type) {
    ggml_tensor* tensor = ggml_new_tensor_1d(context, type, size);
    ggml_set_input(tensor);
    inputs.emplace_back(tensor, std::move(fill));
    return tensor;
}

ggml_tensor* SparseInput::indices(size_t size, const RowList& list) {
    return indices(size, [&list](const llama_ubatch&, RowList& out) { out = list; });
}

uint32_t SparseInput::block_count(size_t kind) const {
    return shape.ends_blocks >> kind & 1 ? std::min(tokens, tokens / rows.blocks[kind].ratio + shape.chunks) : 0;
}

ggml_tensor* SparseInput::block_indices(size_t kind, uint32_t each,
                                        std::function<int32_t(const BlockEnd&, uint32_t)> fill) {
    return indices(block_count(kind) * each, [this, kind, each, fill](const llama_ubatch&, RowList& out) {
        std::vector<BlockEnd> ends = rows.ends_of(rows.blocks[kind]);
        ends.resize(block_count(kind), BlockEnd(ends.back()));
        for (const BlockEnd& end : ends) {
            for (uint32_t i = 0; i < each; ++i) out.push_back(fill(end, i));
        }
    });
}

ggml_tensor* SparseInput::block_rows(size_t kind, int32_t offset) {
    return block_indices(kind, 1, [this, kind, offset](const BlockEnd& end, uint32_t) {
        const SequenceChunk& chunk = rows.chunks[end.chunk];
        return rows.blocks[kind].row_of((*chunk.cells)[chunk.depth_at(end.index) - 1]) + offset;
    });
}

Listing& SparseInput::listing(const Choice& choice, size_t list_size, std::function<void(Table&)> fill) {
    Listing& added = listings.emplace_back(Listing{choice, nullptr, {}});
    added.table = indices(Sight::WORDS * tokens + list_size, [&added, fill](const llama_ubatch&, RowList& words) {
        Table table(words, added.choice.tokens);
        fill(table);
        added.layout = listed_layout(added.choice, reinterpret_cast<const Sight*>(words.data()));
    });
    return added;
}

void SparseInput::set_input(const llama_ubatch* ubatch) {
    for (const auto& [tensor, fill] : inputs) {
        // One that no layer reads is not allocated.
        if (!tensor->buffer) continue;
        filled.clear();
        fill(*ubatch, filled);
        GGML_ASSERT(int64_t(filled.size()) <= tensor->ne[0]);
        if (tensor->type == GGML_TYPE_I64) {
            const std::vector<int64_t> wide(filled.begin(), filled.end());
            ggml_backend_tensor_set(tensor, wide.data(), 0, wide.size() * sizeof(int64_t));
        } else {
            ggml_backend_tensor_set(tensor, filled.data(), 0, filled.size() * sizeof(int32_t));
        }
    }
}

ggml_tensor* attend_sparsely(const llm_graph_context& graph, Listing& listing, const SparseLayer& layer) {
    // On any other backend, each would be given a copy of a whole cache.
    const auto at_home = [&](ggml_tensor* node) {
        ggml_backend_sched_set_tensor_backend(graph.sched, node, backend_of(graph.sched, layer.home));
        return node;
    };
    ggml_tensor* lists = listing.common;
    if (!lists) {
        ChoiceOperands operands = listing.choice.needs_scores() ? layer.indexer() : ChoiceOperands{};
        operands.table = listing.table;
        lists = at_home(choose_cells(graph.ctx0, listing.choice, operands));
        if (!listing.choice.needs_scores()) listing.common = lists;
    }
    return at_home(
        listed_attention(graph.ctx0, layer.q, layer.k, layer.v, layer.sinks, {&listing.layout, layer.scale, 0}, lists));
}

bool can_attend_sparsely(const llama_hparams& hparams, ggml_tensor* keys, const ggml_tensor* k, ggml_type value_type) {
    const int64_t head = hparams.n_embd_head_k(), index_head = hparams.indexer_head_size;
    if (ggml_backend_buffer_is_host(keys->buffer)) {
        return portable_kernels().sparse_attention && head % 16 == 0 && index_head % 16 == 0;
    }
    const ggml_context_ptr owner(ggml_init({16 * ggml_tensor_overhead(), nullptr, true}));
    ggml_context* context = owner.get();
    const auto heads = [&](ggml_type type, int64_t size, int64_t count, int64_t rows = 1) {
        return ggml_new_tensor_3d(context, type, size, count, rows);
    };
    const auto by_head = [&](ggml_type type) { return heads(type, head, k->ne[0] / head, k->ne[1]); };
    const ChoiceOperands indexer{heads(GGML_TYPE_I32, Sight::WORDS, 1),
                                 heads(GGML_TYPE_F32, index_head, hparams.indexer_n_head),
                                 heads(keys->type, index_head, 1), nullptr};
    ggml_tensor* lists = choose_cells(context, {1, 1, 1, 2, 1}, indexer);
    const BatchLayout layout;
    ggml_tensor* q = heads(GGML_TYPE_F32, head, hparams.n_head());
    return has_kernel(lists, keys) && has_kernel(listed_attention(context, q, by_head(k->type), by_head(value_type),
                                                                  nullptr, {&layout, 1, 0}, lists),
                                                 keys);
}

}  // namespace engine

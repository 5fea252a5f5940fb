#include "sparse-rows.h"

#include "batch-cells.h"

namespace engine {
namespace {

constexpr size_t MOST_TENSORS_A_LAYER = 4;

/** Up to this depth, the published models read all that a token sees. */
constexpr uint32_t LEAST_DEPTH = 2048;

uint32_t rounded_up(uint32_t cells) {
    uint32_t power = LEAST_DEPTH;
    while (power < cells) power *= 2;
    return power;
}

}  // namespace

SparseRows::SparseRows(const llama_model& model, const llama_kv_cells& cells, const RecentRows::Limits& limits,
                       bool no_alloc)
    : model(model), cells(cells), limits(limits), buffers(no_alloc) {}

void SparseRows::add_tensor(int layer, int kind, ggml_type type, int64_t width, std::initializer_list<RowPool*> pools) {
    ggml_context_ptr& context = contexts[ggml_backend_dev_buffer_type(model.dev_layer(layer))];
    if (!context) {
        context.reset(
            ggml_init({MOST_TENSORS_A_LAYER * model.hparams.n_layer_all * ggml_tensor_overhead(), nullptr, true}));
    }
    int32_t rows = 0;
    for (const RowPool* pool : pools) rows += pool->size();
    ggml_tensor* added = tensors[{layer, kind}] = ggml_new_tensor_2d(context.get(), type, width, rows);
    for (RowPool* pool : pools) {
        pool->include(added, added->ne[1] - rows);
        rows -= pool->size();
    }
}

void SparseRows::allocate() {
    for (auto& [type, context] : contexts) {
        ggml_backend_buffer_ptr buffer =
            llama_memory_bufs::alloc_buf(context.get(), type, buffers.no_alloc, "sparse rows");
        if (!buffers.no_alloc) ggml_backend_buffer_clear(buffer.get(), 0);
        buffers.bufs.emplace_back(std::move(context), std::move(buffer));
    }
}

void SparseRows::advance(const llama_ubatch& ubatch, const std::function<uint32_t(llama_seq_id)>& drafts_of,
                         const BatchCheckpoints& checkpoints) {
    chunks.clear();
    shape = {};
    for (uint32_t first = 0, end = 0; first < ubatch.n_tokens; first = end) {
        const llama_seq_id sequence = ubatch.seq_id[first][0];
        while (end < ubatch.n_tokens && ubatch.seq_id[end][0] == sequence) ++end;
        const RowList& own = cells_in_order(cells, sequence);
        chunks.push_back({sequence, first, end - first, drafts_of(sequence), &own});
        shape.depth = std::max(shape.depth, rounded_up(own.size()));
        shape.total += own.size();
    }
    shape.chunks = chunks.size();
    shape.total = rounded_up(shape.total);

    for (size_t kind = 0; kind < blocks.size(); ++kind) {
        for (const SequenceChunk& chunk : chunks) {
            std::for_each(chunk.cells->end() - chunk.tokens, chunk.cells->end(),
                          [&](int32_t cell) { blocks[kind].release(cell); });
        }
        for (const auto [chunk, index] : ends_of(blocks[kind])) {
            blocks[kind].give_row((*chunks[chunk].cells)[chunks[chunk].depth_at(index) - 1]);
            shape.ends_blocks |= 1 << kind;
        }
    }
    for (RecentRows& rows : recent) rows.advance(chunks, checkpoints);
}

std::vector<BlockEnd> SparseRows::ends_of(const BlockRows& kind) const {
    std::vector<BlockEnd> ends;
    for (uint32_t chunk = 0; chunk < chunks.size(); ++chunk) {
        for (uint32_t index = 0; index < chunks[chunk].tokens; ++index) {
            if (chunks[chunk].depth_at(index) % kind.ratio == 0) ends.push_back({chunk, index});
        }
    }
    return ends;
}

StepShape SparseRows::largest_shape(const llama_ubatch& ubatch) const {
    return {ubatch.n_seqs_unq, rounded_up(cells.size()), rounded_up(cells.size()), UINT32_MAX};
}

}  // namespace engine

#include "pooled-cache.h"

#include "batch-cells.h"
#include "sparse-architecture.h"
#include "state-io.h"

namespace engine {
namespace {

/** Starts a state with sparse rows, so that neither this memory nor llama.cpp's takes the other's state for its own. */
constexpr uint32_t SPARSE_FORMAT = 0x31525053;

/** DeepSeek V4 keeps nothing for a single cell, and an MTP head's context has only the layer after the model's own. */
bool keeps_cells(const llama_model& model, const llama_memory_params& params, uint32_t layer) {
    const bool is_head = layer >= model.hparams.n_layer();
    if (params.ctx_type == LLAMA_CONTEXT_TYPE_MTP) return is_head;
    return !is_head && !model.hparams.is_recr(layer) && model.arch != LLM_ARCH_DEEPSEEK4;
}

}  // namespace

PooledCache::PooledCache(const llama_model& model, const llama_memory_params& params, const llama_cparams& cparams)
    : llama_kv_cache(
          model, params.no_alloc, model.hparams, params.type_k, params.type_v,
          !cparams.flash_attn && !sparse_architecture_of(model), true, true, cparams.n_ctx_seq, cparams.n_seq_max, 0,
          LLAMA_SWA_TYPE_NONE, nullptr, [&](uint32_t layer) { return keeps_cells(model, params, layer); }, nullptr,
          nullptr) {
    const SparseArchitecture* architecture = sparse_architecture_of(model);
    if (!architecture) return;
    const RecentRows::Limits limits{cparams.n_seq_max, cparams.n_ubatch, most_batch_drafts(cparams)};
    sparse = std::make_unique<SparseRows>(model, get_cells(0), limits, params.no_alloc);
    usable = architecture->lay_out(*sparse, *this, params);
}

/** Whether each token is of one sequence, and each sequence's tokens lie together. */
bool PooledCache::has_whole_chunks(const llama_ubatch& ubatch) const {
    uint32_t runs = 0;
    for (uint32_t i = 0; i < ubatch.n_tokens; ++i) {
        if (ubatch.n_seq_id[i] != 1 || uint32_t(ubatch.seq_id[i][0]) >= get_n_seq_max()) return false;
        runs += i == 0 || ubatch.seq_id[i][0] != ubatch.seq_id[i - 1][0];
    }
    return runs == ubatch.n_seqs_unq;
}

llama_memory_context_ptr PooledCache::init_batch(llama_batch_allocr& batch, uint32_t most_tokens, bool) {
    batch.split_reset();
    std::vector<llama_ubatch> ubatches;
    for (llama_ubatch next; (next = batch.split_simple(most_tokens)).n_tokens > 0;) ubatches.push_back(next);
    const auto is_whole = [&](const llama_ubatch& ubatch) { return has_whole_chunks(ubatch); };
    slot_info_vec_t cells;
    if (std::all_of(ubatches.begin(), ubatches.end(), is_whole)) cells = prepare(ubatches);
    if (cells.empty()) return std::make_unique<llama_kv_cache_context>(LLAMA_MEMORY_STATUS_FAILED_PREPARE);
    return std::make_unique<PooledContext>(*this, std::move(cells), std::move(ubatches));
}

llama_memory_context_ptr PooledCache::init_full() { return std::make_unique<PooledContext>(*this); }

void PooledCache::advance(const llama_ubatch& ubatch) {
    if (sparse) sparse->advance(ubatch, [](llama_seq_id) { return 0; });
}

std::map<ggml_backend_buffer_type_t, size_t> PooledCache::memory_breakdown() const {
    auto all = llama_kv_cache::memory_breakdown();
    if (!sparse) return all;
    for (const auto& [type, bytes] : sparse->memory_breakdown()) all[type] += bytes;
    return all;
}

void PooledCache::state_write(llama_io_write_i& io, llama_seq_id sequence, llama_state_seq_flags flags) const {
    if (sequence < 0) throw std::runtime_error("this model's state is saved one sequence at a time");
    if (sparse) put(io, SPARSE_FORMAT);
    llama_kv_cache::state_write(io, sequence, flags);
    if (!sparse || flags & LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY) return;
    for (const BlockRows& rows : sparse->blocks) rows.write(io, cells_in_order(sparse->cells, sequence));
}

void PooledCache::state_read(llama_io_read_i& io, llama_seq_id sequence, llama_state_seq_flags flags) {
    if (sequence < 0) throw std::runtime_error("this model's state is loaded one sequence at a time");
    if (!sparse) return llama_kv_cache::state_read(io, sequence, flags);
    expect(io, SPARSE_FORMAT);
    if (flags & LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY) return;
    // llama.cpp leaves a sequence's cells alone if the state has none.
    llama_kv_cache::seq_rm(sequence, -1, -1);
    try {
        llama_kv_cache::state_read(io, sequence, flags);
        for (BlockRows& rows : sparse->blocks) rows.read(io, cells_in_order(sparse->cells, sequence));
    } catch (...) {
        seq_rm(sequence, -1, -1);
        throw;
    }
}

}  // namespace engine

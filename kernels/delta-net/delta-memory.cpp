#include "delta-memory.h"

#include "kernel-choice.h"
#include "llama-context.h"
#include "pooled-cache.h"
#include "sparse-architecture.h"
#include "states.h"
#include "weight-parts.h"

namespace engine {
namespace {

/**
 * The KV pool, with what each sequence has only for its end: delta-net states, and rows for its last tokens.
 * llama.cpp's hybrid memory needs a pass over the weights for each length of chunk in a batch. This takes any lengths
 * in one.
 */
class DeltaMemory : public PooledCache {
  public:
    DeltaMemory(const llama_model& model, const llama_memory_params& params, const llama_cparams& cparams)
        : PooledCache(model, params, cparams), states(model, cparams, params.no_alloc) {}

    /** Saving a sequence may have to replay its tokens first. A model with no delta net has only the ledger. */
    mutable DeltaStates states;

    /** The sequence `to` is to keep the state that `from` will have once its tokens before `position` are computed. */
    struct Foreseen {
        llama_seq_id from, to;
        llama_pos position;
    };
    std::vector<Foreseen> foreseen;

    void advance(const llama_ubatch& ubatch) override {
        const BatchCheckpoints checkpoints = checkpoints_in(ubatch);
        states.batch = states.ledger.plan(ubatch, checkpoints);
        const auto drafts_of = [&](llama_seq_id sequence) { return states.ledger.logged(sequence); };
        if (sparse) sparse->advance(ubatch, drafts_of, checkpoints);
    }

    /** llama.cpp calls this before each batch, so the context is known by the time that a token has been logged. */
    llama_memory_context_ptr init_update(llama_context* owner, bool optimize) override {
        context = owner;
        return llama_kv_cache::init_update(owner, optimize);
    }

    void clear(bool data) override {
        llama_kv_cache::clear(data);
        release_all_but(-1);
    }

    bool seq_rm(llama_seq_id sequence, llama_pos start, llama_pos end) override {
        const llama_pos last = states.ledger.position(sequence);
        if (sequence < 0) {
            if (start > 0 || end >= 0) return false;
            release_all_but(-1);
        } else if (last >= 0 && start <= last && (end < 0 || last < end)) {
            if (start <= 0) {
                release(sequence);
            } else {
                if (!states.ledger.take_back(sequence, start)) return false;
                for_recent([&](RecentRows& rows) { rows.take_back(sequence, last + 1 - start); });
            }
        }
        return llama_kv_cache::seq_rm(sequence, start, end);
    }

    /** As in llama.cpp's hybrid memory, the latest state goes with any range of cells. */
    void seq_cp(llama_seq_id from, llama_seq_id to, llama_pos start, llama_pos end) override {
        llama_kv_cache::seq_cp(from, to, start, end);
        states.ledger.share(from, to);
        for_recent([&](RecentRows& rows) { rows.share(from, to); });
    }

    void seq_keep(llama_seq_id sequence) override {
        llama_kv_cache::seq_keep(sequence);
        release_all_but(sequence);
    }

    llama_pos seq_pos_min(llama_seq_id sequence) const override {
        return std::max(llama_kv_cache::seq_pos_min(sequence), states.ledger.position(sequence));
    }

    llama_pos seq_pos_max(llama_seq_id sequence) const override {
        return std::min(llama_kv_cache::seq_pos_max(sequence), states.ledger.position(sequence));
    }

    std::map<ggml_backend_buffer_type_t, size_t> memory_breakdown() const override {
        auto all = PooledCache::memory_breakdown();
        for (const auto& [type, bytes] : states.memory_breakdown()) all[type] += bytes;
        return all;
    }

    void state_write(llama_io_write_i& io, llama_seq_id sequence, llama_state_seq_flags flags) const override {
        if (states.ledger.logged(sequence) > 0) states.settle(context->get_sched());
        PooledCache::state_write(io, sequence, flags);
        states.write(io, sequence);
        for_recent([&](RecentRows& rows) { rows.write(io, sequence); });
    }

    void state_read(llama_io_read_i& io, llama_seq_id sequence, llama_state_seq_flags flags) override {
        try {
            PooledCache::state_read(io, sequence, flags);
            states.read(io, sequence);
            for_recent([&](RecentRows& rows) { rows.read(io, sequence); });
        } catch (...) {
            seq_rm(sequence, -1, -1);
            throw;
        }
    }

  private:
    llama_context* context = nullptr;

    BatchCheckpoints checkpoints_in(const llama_ubatch& ubatch) {
        BatchCheckpoints checkpoints;
        for (uint32_t token = 0; token < ubatch.n_tokens && !foreseen.empty(); ++token) {
            const auto found = std::find_if(foreseen.begin(), foreseen.end(), [&](const Foreseen& each) {
                return each.from == ubatch.seq_id[token][0] && each.position == ubatch.pos[token] + 1;
            });
            if (found == foreseen.end()) continue;
            checkpoints.push_back({token, found->to});
            foreseen.erase(found);
        }
        return checkpoints;
    }

    template <class Use>
    void for_recent(const Use& use) const {
        if (sparse) std::for_each(sparse->recent.begin(), sparse->recent.end(), use);
    }

    void release(llama_seq_id sequence) {
        states.ledger.release(sequence);
        for_recent([&](RecentRows& rows) { rows.release(sequence); });
    }

    void release_all_but(llama_seq_id kept) {
        for (llama_seq_id sequence = 0; sequence < llama_seq_id(get_n_seq_max()); ++sequence) {
            if (sequence != kept) release(sequence);
        }
    }
};

bool has_known_delta_nets(const llama_model& model) {
    const llama_hparams& hparams = model.hparams;
    const DeltaSizes sizes = DeltaStates::sizes_of(model);
    return (model.arch == LLM_ARCH_QWEN35 || model.arch == LLM_ARCH_QWEN35MOE || model.arch == LLM_ARCH_QWEN4EXP) &&
           sizes.is_supported() && hparams.ssm_d_conv == DELTA_HISTORY + 1 &&
           hparams.n_embd_s() == sizes.state_size() && hparams.swa_type == LLAMA_SWA_TYPE_NONE;
}

bool has_sparse_kernels(const llama_model& model, llama_memory_params params, const llama_cparams& cparams) {
    params.no_alloc = true;
    return PooledCache(model, params, cparams).is_usable();
}

}  // namespace

llama_memory_i* new_delta_memory(const llama_model& model, const llama_memory_params& params,
                                 const llama_cparams& cparams) {
    const bool is_sparse = sparse_architecture_of(model);
    const bool suited =
        cparams.kv_unified && cparams.offload_kqv && !cparams.embeddings && cparams.n_ubatch <= INT16_MAX;
    if (!suited || (is_sparse && !has_sparse_kernels(model, params, cparams))) return nullptr;
    // An MTP head has no recurrent layer, so it needs a memory of ours only for sparse attention.
    if (params.ctx_type != LLAMA_CONTEXT_TYPE_DEFAULT)
        return is_sparse ? new PooledCache(model, params, cparams) : nullptr;
    const bool runs = model.arch == LLM_ARCH_DEEPSEEK4 ||
                      (has_known_delta_nets(model) && DeltaStates(model, cparams, true).has_kernels());
    return runs ? new DeltaMemory(model, params, cparams) : nullptr;
}

bool is_delta_memory(const llama_memory_i* memory) { return dynamic_cast<const DeltaMemory*>(memory) != nullptr; }

void foresee_checkpoint(llama_memory_i* memory, llama_seq_id from, llama_seq_id to, llama_pos position) {
    dynamic_cast<DeltaMemory&>(*memory).foreseen.push_back({from, to, position});
}

std::unique_ptr<llm_graph_context> build_sparse_graph(const llama_model& model, const llm_graph_params& params) {
    const PooledContext* context = PooledContext::of(params.mctx);
    return context && context->cache.sparse ? sparse_architecture_of(model)->build_graph(model, params) : nullptr;
}

bool has_delta_memory(const llm_graph_context& graph) { return PooledContext::of(graph.mctx) != nullptr; }

ggml_tensor* delta_layer(const llm_graph_context& graph, const llama_model& model, ggml_tensor* input, int layer) {
    const llama_layer& weights = model.layers[layer];
    const DeltaSizes sizes = DeltaStates::sizes_of(model);
    DeltaOperands products{};
    if (weights.wqkv_z) {
        std::tie(products.channels, products.gates) = split_product(graph, weights.wqkv_z, sizes.channels(), input);
    } else {
        products.channels = graph.build_lora_mm(weights.wqkv, input, weights.wqkv_s);
        products.gates = graph.build_lora_mm(weights.wqkv_gate, input, weights.wqkv_gate_s);
    }
    if (weights.ssm_beta_alpha_cat) {
        std::tie(products.betas, products.alphas) =
            split_product(graph, weights.ssm_beta_alpha_cat, sizes.value_heads, input);
    } else {
        products.alphas = graph.build_lora_mm(weights.ssm_alpha, input, weights.ssm_alpha_s);
        products.betas = graph.build_lora_mm(weights.ssm_beta, input, weights.ssm_beta_s);
    }
    const DeltaStates& states = static_cast<const DeltaMemory&>(PooledContext::of(graph.mctx)->cache).states;
    ggml_tensor* node = states.node(graph.ctx0, layer, products);
    // On any other backend it would change a copy of the states.
    ggml_backend_sched_set_tensor_backend(graph.sched, node, backend_of(graph.sched, DeltaOperands::of(node).states));
    return graph.build_lora_mm(weights.ssm_out, node, weights.ssm_out_s);
}

}  // namespace engine

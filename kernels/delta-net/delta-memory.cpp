#include "delta-memory.h"

#include <stdexcept>

#include "kernel-choice.h"
#include "llama-context.h"
#include "llama-kv-cache.h"
#include "states.h"

namespace engine {
namespace {

class DeltaContext : public llama_kv_cache_context {
  public:
    template <class... Arguments>
    explicit DeltaContext(DeltaStates& states, Arguments&&... arguments)
        : llama_kv_cache_context(std::forward<Arguments>(arguments)...), states(states) {}

    bool apply() override {
        states.batch = states.ledger.plan(get_ubatch());
        return llama_kv_cache_context::apply();
    }

    DeltaStates& states;
};

/**
 * The KV cache of the attention layers, with the states of the others. llama.cpp's hybrid memory needs a pass over the
 * weights for each length of chunk in a batch. This takes any lengths in one.
 */
class DeltaMemory : public llama_kv_cache {
  public:
    DeltaMemory(const llama_model& model, const llama_memory_params& params, const llama_cparams& cparams)
        : llama_kv_cache(
              model, params.no_alloc, model.hparams, params.type_k, params.type_v, !cparams.flash_attn, true, true,
              cparams.n_ctx_seq, cparams.n_seq_max, 0, LLAMA_SWA_TYPE_NONE, nullptr,
              [&](uint32_t layer) { return layer < model.hparams.n_layer() && !model.hparams.is_recr(layer); }, nullptr,
              nullptr),
          states(model, cparams, params.no_alloc) {}

    llama_memory_context_ptr init_batch(llama_batch_allocr& batch, uint32_t most_tokens, bool) override {
        batch.split_reset();
        std::vector<llama_ubatch> ubatches;
        for (llama_ubatch next; (next = batch.split_simple(most_tokens)).n_tokens > 0;) ubatches.push_back(next);
        const auto can_plan = [&](const llama_ubatch& ubatch) { return states.ledger.can_plan(ubatch); };
        slot_info_vec_t cells;
        if (std::all_of(ubatches.begin(), ubatches.end(), can_plan)) cells = prepare(ubatches);
        if (cells.empty()) return std::make_unique<llama_kv_cache_context>(LLAMA_MEMORY_STATUS_FAILED_PREPARE);
        return std::make_unique<DeltaContext>(states, this, std::move(cells), std::move(ubatches));
    }

    llama_memory_context_ptr init_full() override { return std::make_unique<DeltaContext>(states, this); }

    /** llama.cpp calls this before each batch, so the context is known by the time that a token has been logged. */
    llama_memory_context_ptr init_update(llama_context* owner, bool optimize) override {
        context = owner;
        return llama_kv_cache::init_update(owner, optimize);
    }

    bool get_can_shift() const override { return false; }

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
                states.ledger.release(sequence);
            } else if (!states.ledger.take_back(sequence, start)) {
                return false;
            }
        }
        return llama_kv_cache::seq_rm(sequence, start, end);
    }

    /** As in llama.cpp's hybrid memory, the latest state goes with any range of cells. */
    void seq_cp(llama_seq_id from, llama_seq_id to, llama_pos start, llama_pos end) override {
        llama_kv_cache::seq_cp(from, to, start, end);
        states.ledger.share(from, to);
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
        auto all = llama_kv_cache::memory_breakdown();
        for (const auto& [type, bytes] : states.memory_breakdown()) all[type] += bytes;
        return all;
    }

    void state_write(llama_io_write_i& io, llama_seq_id sequence, llama_state_seq_flags flags) const override {
        require_one(sequence);
        if (states.ledger.has_replay(sequence)) states.settle(context->get_sched());
        llama_kv_cache::state_write(io, sequence, flags);
        states.write(io, sequence);
    }

    void state_read(llama_io_read_i& io, llama_seq_id sequence, llama_state_seq_flags flags) override {
        require_one(sequence);
        try {
            llama_kv_cache::state_read(io, sequence, flags);
            states.read(io, sequence);
        } catch (...) {
            seq_rm(sequence, -1, -1);
            throw;
        }
    }

  private:
    /** Saving a sequence may have to replay its tokens first. */
    mutable DeltaStates states;
    llama_context* context = nullptr;

    void release_all_but(llama_seq_id kept) {
        for (llama_seq_id sequence = 0; sequence < llama_seq_id(get_n_seq_max()); ++sequence) {
            if (sequence != kept) states.ledger.release(sequence);
        }
    }

    static void require_one(llama_seq_id sequence) {
        if (sequence < 0) throw std::runtime_error("delta-net states are saved one sequence at a time");
    }
};

}  // namespace

llama_memory_i* new_delta_memory(const llama_model& model, const llama_memory_params& params,
                                 const llama_cparams& cparams) {
    const llama_hparams& hparams = model.hparams;
    const DeltaSizes sizes = DeltaStates::sizes_of(hparams);
    const bool known = (model.arch == LLM_ARCH_QWEN35 || model.arch == LLM_ARCH_QWEN35MOE) && sizes.is_supported() &&
                       hparams.ssm_d_conv == DELTA_HISTORY + 1 && hparams.n_embd_s() == sizes.state_size() &&
                       hparams.swa_type == LLAMA_SWA_TYPE_NONE && params.ctx_type == LLAMA_CONTEXT_TYPE_DEFAULT;
    const bool suited =
        cparams.kv_unified && cparams.offload_kqv && !cparams.embeddings && cparams.n_ubatch <= INT16_MAX;
    if (!known || !suited || !DeltaStates(model, cparams, true).has_kernels()) return nullptr;
    return new DeltaMemory(model, params, cparams);
}

bool is_delta_memory(const llama_memory_i* memory) { return dynamic_cast<const DeltaMemory*>(memory) != nullptr; }

bool has_delta_memory(const llm_graph_context& graph) {
    return dynamic_cast<const DeltaContext*>(graph.mctx) != nullptr;
}

ggml_tensor* delta_layer(const llm_graph_context& graph, const llama_model& model, ggml_tensor* input, int layer) {
    const llama_layer& weights = model.layers[layer];
    DeltaOperands products{};
    products.channels = graph.build_lora_mm(weights.wqkv, input, weights.wqkv_s);
    products.gates = graph.build_lora_mm(weights.wqkv_gate, input, weights.wqkv_gate_s);
    products.alphas = graph.build_lora_mm(weights.ssm_alpha, input, weights.ssm_alpha_s);
    products.betas = graph.build_lora_mm(weights.ssm_beta, input, weights.ssm_beta_s);
    ggml_tensor* node = static_cast<const DeltaContext*>(graph.mctx)->states.node(graph.ctx0, layer, products);
    // On any other backend it would change a copy of the states.
    ggml_backend_sched_set_tensor_backend(graph.sched, node, backend_of(graph.sched, DeltaOperands::of(node).states));
    return graph.build_lora_mm(weights.ssm_out, node, weights.ssm_out_s);
}

}  // namespace engine

#include <cstdlib>

#include "drafter.h"
#include "llama-ext.h"
#include "log.h"
#include "shared/system.h"

namespace engine {

namespace {

bool is_recurrent(const llama_model* model) { return llama_model_is_recurrent(model) || llama_model_is_hybrid(model); }

// DFlash and its kin draft a whole block in one pass, from the inputs of the target's layers.
bool drafts_blocks(common_speculative_type type) {
    return type == COMMON_SPECULATIVE_TYPE_DRAFT_DFLASH || type == COMMON_SPECULATIVE_TYPE_DRAFT_DSPARK;
}

// Some architectures do not expose those inputs, and only an assertion while building a graph says so. It would end the
// worker at the first request, so a graph is built here, where it fails the load instead.
void require_layer_inputs(llama_context* target) {
    const auto restore =
        [previous = ggml_set_abort_callback([](const char*) {
             throw std::runtime_error("the model's architecture does not give out the layers that it reads");
         })](llama_context*) { ggml_set_abort_callback(previous); };
    const std::unique_ptr<llama_context, decltype(restore)> guard(target, restore);
    const uint32_t slots = llama_n_seq_max(target);
    llama_graph_reserve(target, slots, slots, slots);
}

}  // namespace

Drafter::Drafter(Context& target, const Model& model, const Options& options)
    : target_(target), own_(model, 1), has_drafted_(target.params.n_seq_max), carried_to_(target.params.n_seq_max) {
    if (std::getenv("ENGINE_VERBOSE") == nullptr) common_log_set_verbosity_thold(-1);
    const auto type = common_speculative_type_from_name(options.text("type"));
    const bool standalone = type == COMMON_SPECULATIVE_TYPE_DRAFT_SIMPLE;
    if (standalone && !common_speculative_are_compatible(target.model.llama.get(), model.llama.get())) {
        throw std::runtime_error("their vocabularies differ");
    }

    common_params_speculative params;
    params.types = {type};
    options.assign("n_max", params.draft.n_max);
    options.assign("p_min", params.draft.p_min);
    // Sampling on the device would run for every slot in each call, even for those that only hold a cached prompt.
    params.draft.backend_sampling = false;
    recurrent_ = standalone && is_recurrent(model.llama.get());
    create_context(type, params.draft.n_max, options.number("checkpoints") != 0);
    if (options.number("sizes_only") != 0) return;

    params.draft.ctx_tgt = target.llama.get();
    params.draft.ctx_dft = own_.llama.get();
    speculative_.reset(common_speculative_init(params, target.params.n_seq_max));
    if (!speculative_) throw std::runtime_error("this runtime has no " + options.text("type"));
    if (drafts_blocks(type)) require_layer_inputs(target.llama.get());
    if (standalone) lookahead_.emplace(own_, recurrent_);
    create_backlog(type);
    batch_ = common_batch(target.llama.get());
    // Memory that can always be trimmed ignores the flag for a partial state, so its two sizes are equal. Any other
    // memory has a part that checkpoints must keep.
    checkpointed_ =
        recurrent_ || llama_state_seq_get_size_ext(own_.llama.get(), 0, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY) !=
                          llama_state_seq_get_size_ext(own_.llama.get(), 0, 0);
}

void Drafter::create_context(common_speculative_type type, int32_t most, bool checkpoints) {
    auto& params = own_.params = target_.params;
    const uint32_t draft_cells = params.n_seq_max * (most + 1);
    // The drafter needs extra cells, since a draft is made in full before it is cut to the target's free room.
    params.n_ctx = llama_n_ctx(target_.llama.get()) + draft_cells;
    params.n_batch = std::max(llama_n_batch(target_.llama.get()), draft_cells);
    params.n_ubatch = std::max(llama_n_ubatch(target_.llama.get()), draft_cells);
    params.n_outputs_max = drafts_blocks(type) ? draft_cells : params.n_seq_max;
    params.n_rs_seq = 0;
    params.type_k = params.type_v = GGML_TYPE_F16;
    // Without the target's checkpoints, a window could not go back to a shared prefix.
    params.swa_full = !checkpoints;
    params.ctx_other = target_.llama.get();
    if (type == COMMON_SPECULATIVE_TYPE_DRAFT_MTP) params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;

    own_.llama.reset(llama_init_from_model(own_.model.llama.get(), params));
    if (!own_.llama) throw std::runtime_error("its context cannot be created (--verbose shows why)");
    if (recurrent_ && !checkpoints) {
        throw std::runtime_error("its recurrent state cannot go back with the model's");
    }
    if (target_.cpu_threads) llama_attach_threadpool(own_.llama.get(), target_.cpu_threads.get(), nullptr);
}

void Drafter::create_backlog(common_speculative_type type) {
    // Only a llama.cpp with our patch has this function.
    const auto ask = reinterpret_cast<ggml_tensor* (*)(llama_context*)>(find_in_llama("llama_get_layer_inp_dev"));
    if (drafts_blocks(type) && ask != nullptr) layer_inputs_ = ask(target_.llama.get());
    // A head that shares the target's cells has nothing to catch up on, and a chain of heads takes a pass for each.
    const bool plain_head = type == COMMON_SPECULATIVE_TYPE_DRAFT_MTP &&
                            llama_get_ctx_other(own_.llama.get()) != target_.llama.get() &&
                            llama_model_n_layer_nextn(own_.model.llama.get()) <= 1;
    if (plain_head || layer_inputs_ != nullptr) backlog_.emplace(own_);
}

}  // namespace engine

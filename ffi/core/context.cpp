#include "context.h"

#include "core.h"
#include "json.h"
#include "log.h"
#include "options.h"
#include "parameters.h"
#include "shared/system.h"

using namespace engine;

namespace {

ggml_type type_named(const std::string& name) {
    for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
        const char* known = ggml_type_name(static_cast<ggml_type>(type));
        if (known != nullptr && name == known) return static_cast<ggml_type>(type);
    }
    throw std::runtime_error("this runtime has no type " + name);
}

void read_params(const Options& options, llama_context_params& params) {
    options.assign("n_ctx", params.n_ctx);
    options.assign("n_batch", params.n_batch);
    options.assign("n_ubatch", params.n_ubatch);
    options.assign("n_seq_max", params.n_seq_max);
    options.assign("n_threads", params.n_threads);
    options.assign("n_threads", params.n_threads_batch);
    options.assign("flash_attn_type", params.flash_attn_type);
    options.assign("kv_unified", params.kv_unified);
    options.assign("embeddings", params.embeddings);
    options.assign("pooling_type", params.pooling_type);
    options.assign("rope_scaling_type", params.rope_scaling_type);
    options.assign("rope_freq_base", params.rope_freq_base);
    options.assign("rope_freq_scale", params.rope_freq_scale);
    options.assign("yarn_orig_ctx", params.yarn_orig_ctx);
    options.assign("yarn_ext_factor", params.yarn_ext_factor);
    options.assign("yarn_attn_factor", params.yarn_attn_factor);
    options.assign("yarn_beta_fast", params.yarn_beta_fast);
    options.assign("yarn_beta_slow", params.yarn_beta_slow);
    ASSIGN_IF_PRESENT(options, params, n_outputs_max);
    ASSIGN_IF_PRESENT(options, params, n_rs_seq);
    params.type_k = type_named(options.text("type_k"));
    params.type_v = type_named(options.text("type_v"));
    params.swa_full = false;
}

// Without a pool of its own, the CPU backend starts its threads anew for every step.
void attach_cpu_threads(Context& context) {
    const auto cpu = ggml_backend_dev_backend_reg(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
    using Create = ggml_threadpool* (*)(ggml_threadpool_params*);
    using Destroy = void (*)(ggml_threadpool*);
    const auto create = reinterpret_cast<Create>(ggml_backend_reg_get_proc_address(cpu, "ggml_threadpool_new"));
    const auto destroy = reinterpret_cast<Destroy>(ggml_backend_reg_get_proc_address(cpu, "ggml_threadpool_free"));
    if (create == nullptr || destroy == nullptr) return;
    auto params = ggml_threadpool_params_default(context.params.n_threads);
    // `poll` sets how long idle threads spin before they sleep. At 1 that is a few milliseconds, which covers the gap
    // between two steps. The default is a tenth of a second, during which they would take the cores from an image's
    // encoder or from the process that serves the API.
    params.poll = 1;
    context.cpu_threads = {create(&params), destroy};
    llama_attach_threadpool(context.llama.get(), context.cpu_threads.get(), nullptr);
}

// Older versions cannot take a recurrent state back.
uint32_t rollback_of(const llama_context* llama) {
    const auto ask = reinterpret_cast<uint32_t (*)(const llama_context*)>(find_in_llama("llama_n_rs_seq"));
    return ask == nullptr ? 0 : ask(llama);
}

// Only a llama.cpp with our kernels has the functions of kernels/llama/memory-traits.cpp.
bool has_trait(const llama_context* llama, const char* name) {
    const auto ask = reinterpret_cast<bool (*)(const llama_context*)>(find_in_llama(name));
    return ask != nullptr && ask(llama);
}

}  // namespace

int32_t engine_context_create(Model* model, const char* records) {
    return guarded([&] {
        const Options options(records);
        auto context = std::make_unique<Context>(*model, static_cast<int>(options.number("sampling_threads", 1)));
        clear_logged_errors();
        Parameters parameters(llama_context_default_params, options);
        read_params(options, parameters.ours);
        context->params = parameters.ours;
        context->llama.reset(parameters.pass_to(llama_init_from_model, model->llama.get()));
        if (!context->llama) throw failure("cannot create the context");
        if (options.number("thread_pool")) attach_cpu_threads(*context);
        if (!model->adapters.empty() &&
            llama_set_adapters_lora(context->llama.get(), model->adapters.data(), model->adapters.size(),
                                    model->adapter_scales.data()) != 0) {
            throw failure("cannot apply the adapters");
        }
        reply_pointer(context.release());
    });
}

void engine_context_free(Context* context) { delete context; }

int32_t engine_context_facts(Context* context) {
    return guarded([&] {
        llama_context* llama = context->llama.get();
        reply(JsonObject()
                  .number("cells", llama_n_ctx(llama))
                  .number("cellsPerSlot", llama_n_ctx_seq(llama))
                  .number("batchSize", llama_n_ubatch(llama))
                  .number("rollback", rollback_of(llama))
                  .number("pooling", llama_pooling_type(llama))
                  .text("warnings", logged_warnings().c_str())
                  .flag("replaysDrafts", has_trait(llama, "engine_replays_drafts"))
                  .flag("sharesCheckpoints", has_trait(llama, "engine_shares_checkpoints"))
                  .flag("foreseesCheckpoints", has_trait(llama, "engine_foresees_checkpoints"))
                  .flag("attendsSparsely", has_trait(llama, "engine_attends_sparsely"))
                  .flag("remembers", context->memory() != nullptr)
                  .str());
    });
}

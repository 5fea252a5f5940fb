#include "expert-hooks.h"

#include <algorithm>
#include <regex>

#include "expert-steps.h"
#include "llama-impl.h"
#include "llama-model-loader.h"
#include "llama-model.h"

namespace engine {
namespace {

/** All that a model with an expert cache has beside llama.cpp's own. */
struct CachedExperts {
    std::map<size_t, DirectFile> files;
    /** The empty buffers of the model's own tensors, and any context that held only such tensors. */
    std::vector<ggml_backend_buffer_ptr> buffers;
    std::vector<ggml_context_ptr> contexts;
    std::optional<ExpertCache> cache;
    std::optional<ExpertSteps> steps;
};

/** A member of `llama_model` would need a change to its header, and so a build of all of llama.cpp. */
std::map<const llama_model*, CachedExperts*> by_model;
std::mutex by_model_mutex;

CachedExperts* experts_of(const llama_model& model) {
    const std::lock_guard lock(by_model_mutex);
    const auto found = by_model.find(&model);
    return found == by_model.end() ? nullptr : found->second;
}

std::shared_ptr<CachedExperts> registered_for(const llama_model* model) {
    const std::lock_guard lock(by_model_mutex);
    return {by_model[model] = new CachedExperts, [model](CachedExperts* experts) {
                delete experts;
                const std::lock_guard lock(by_model_mutex);
                by_model.erase(model);
            }};
}

int64_t override_in(const llama_model_loader& loader, const char* key) {
    const auto found = loader.kv_overrides.find(key);
    const bool is_number = found != loader.kv_overrides.end() && found->second.tag == LLAMA_KV_OVERRIDE_TYPE_INT;
    return is_number ? found->second.val_i64 : 0;
}

/** Takes the experts' tensors away from the loader. The result has the parts of each layer. */
std::vector<std::vector<ExpertPart>> take_parts(llama_model_loader& loader, CachedExperts& experts) {
    const std::regex pattern(R"(blk\.(\d+)\.ffn_(gate|up|gate_up|down)_exps\.(weight|bias|scale))");
    // The matrices that one fused product reads must share a buffer, so the gate and up come before the down.
    std::map<int, std::multimap<bool, ExpertPart>> layers;
    for (auto entry = loader.ctx_map.begin(); entry != loader.ctx_map.end();) {
        ggml_context* context = entry->second.get();
        // With --mlock the loader locks each tensor's buffer in the host's memory, and aborts at one without an
        // address.
        ggml_backend_buffer_type_t type = entry->first.buft;
        ggml_backend_buffer_t empty = ggml_backend_buft_alloc_buffer(type, ggml_backend_buft_is_host(type) ? 1 : 0);
        experts.buffers.emplace_back(empty);
        bool has_others = false;
        for (auto* tensor = ggml_get_first_tensor(context); tensor; tensor = ggml_get_next_tensor(context, tensor)) {
            std::cmatch name;
            if (!std::regex_match(tensor->name, name, pattern)) {
                has_others = true;
                continue;
            }
            const auto& weight = loader.require_weight(tensor->name);
            const int descriptor = loader.files.at(weight.idx)->file_id();
            const DirectFile* file =
                loader.no_alloc ? nullptr : &experts.files.try_emplace(weight.idx, descriptor).first->second;
            const int axis = name[3] == "weight" ? 2 : name[3] == "bias" ? 1 : 0;
            layers[std::stoi(name[1])].insert({name[2] == "down", {tensor, axis, file, weight.offs}});
            // The loader reads only the tensors that it lists, and allocates only those that have no address.
            loader.weights_map.erase(tensor->name);
            tensor->data = &experts;
            tensor->buffer = empty;
        }
        // It would take a context with nothing to allocate for a failed allocation.
        if (!has_others) experts.contexts.push_back(std::move(entry->second));
        entry = has_others ? std::next(entry) : loader.ctx_map.erase(entry);
    }

    std::vector<std::vector<ExpertPart>> parts;
    for (const auto& [number, layer] : layers) {
        parts.emplace_back();
        for (const auto& [is_down, part] : layer) parts.back().push_back(part);
    }
    return parts;
}

}  // namespace

std::shared_ptr<void> leave_experts_in_file(const llama_model& model, llama_model_loader& loader) {
    const int64_t bytes = override_in(loader, "engine.expert_cache.bytes");
    if (bytes <= 0) return nullptr;
    const int64_t streams = std::max<int64_t>(override_in(loader, "engine.expert_cache.streams"), 1);
    const std::shared_ptr<CachedExperts> experts = registered_for(&model);
    auto parts = take_parts(loader, *experts);
    if (parts.empty()) return nullptr;
    const int32_t experts_a_token = model.hparams.n_expert_used_max();
    experts->cache.emplace(std::move(parts),
                           ExpertCache::Settings{size_t(bytes), size_t(streams), experts_a_token, loader.no_alloc});
    experts->steps.emplace(*experts->cache);
    return experts;
}

void count_expert_cache(const llama_model& model, BytesByBufferType& bytes) {
    if (const CachedExperts* experts = experts_of(model)) experts->cache->count_into(bytes);
}

void add_expert_steps(const llama_model& model, ggml_backend_sched_t scheduler, ggml_context* context,
                      ggml_cgraph* graph) {
    CachedExperts* experts = experts_of(model);
    if (experts && graph) experts->steps->add_to(graph, context, scheduler);
}

ggml_status finish_expert_steps(const llama_model& model, ggml_backend_sched_t scheduler, ggml_status status) {
    CachedExperts* experts = experts_of(model);
    if (!experts) return status;
    // A GPU may still be reading the last layer's experts, which the next graph, such as an MTP head's, could replace.
    ggml_backend_sched_synchronize(scheduler);
    const std::string failure = experts->steps->take_failure();
    if (failure.empty()) return status;
    LLAMA_LOG_ERROR("%s: %s\n", __func__, failure.c_str());
    return GGML_STATUS_FAILED;
}

/** For the bridge: the places of each layer, and the bytes of the whole cache. False if the model has none. */
extern "C" LLAMA_API bool engine_expert_cache_size(const llama_model* model, int64_t* places, int64_t* bytes) {
    const CachedExperts* experts = experts_of(*model);
    if (!experts) return false;
    *places = experts->cache->places();
    *bytes = experts->cache->bytes();
    return true;
}

}  // namespace engine

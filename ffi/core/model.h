#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "llama.h"

namespace engine {

class Guidance;

struct Model {
    // llama.cpp keeps pointers into these.
    std::vector<ggml_backend_dev_t> devices;
    std::vector<float> shares;
    std::vector<std::string> override_patterns;
    std::vector<llama_model_tensor_buft_override> overrides;

    std::unique_ptr<llama_model, void (*)(llama_model*)> llama{nullptr, llama_model_free};
    // The model owns its adapters.
    std::vector<llama_adapter_lora*> adapters;
    std::vector<float> adapter_scales;
    // This is made for the first grammar that needs it.
    std::shared_ptr<Guidance> guidance;
    std::mutex guidance_mutex;

    const llama_vocab* vocab() const { return llama_model_get_vocab(llama.get()); }
};

}  // namespace engine

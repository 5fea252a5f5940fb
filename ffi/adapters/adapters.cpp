#include "adapters.h"

#include <stdexcept>
#include <vector>

#include "core/context.h"

using namespace engine;

int32_t engine_adapters_scale(Context* context, const float* scales) {
    return guarded([&] {
        std::vector<llama_adapter_lora*> adapters = context->model.adapters;
        std::vector<float> copied(scales, scales + adapters.size());
        if (llama_set_adapters_lora(context->llama.get(), adapters.data(), adapters.size(), copied.data()) != 0) {
            throw std::runtime_error("cannot apply the adapters");
        }
    });
}

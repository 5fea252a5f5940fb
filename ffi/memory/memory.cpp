#include "memory.h"

#include "core/context.h"
#include "core/json.h"
#include "llama-ext.h"

using namespace engine;

int32_t engine_memory_use(Context* context) {
    return guarded([&] {
        std::vector<JsonObject> uses;
        for (const auto& [type, use] : llama_get_memory_breakdown(context->llama.get())) {
            const auto device = ggml_backend_buft_is_host(type) ? nullptr : ggml_backend_buft_get_device(type);
            uses.push_back(JsonObject()
                               .text("device", device == nullptr ? "CPU" : ggml_backend_dev_name(device))
                               .number("weights", use.model)
                               .number("kv", use.context)
                               .number("scratch", use.compute));
        }
        reply(json_array(uses));
    });
}

#include "core.h"
#include "ggml-backend.h"
#include "json.h"
#include "llama.h"
#include "log.h"
#include "shared/system.h"

using namespace engine;

namespace {

const char* kind_of(ggml_backend_dev_t device) {
    switch (ggml_backend_dev_type(device)) {
        case GGML_BACKEND_DEVICE_TYPE_CPU:
            return "cpu";
        case GGML_BACKEND_DEVICE_TYPE_GPU:
            return "gpu";
        case GGML_BACKEND_DEVICE_TYPE_IGPU:
            return "integrated";
        default:
            return "accelerator";
    }
}

}  // namespace

int32_t engine_backend_score(const char* path) {
    void* library = open_library(path);
    if (library == nullptr) return 0;
    const auto score = reinterpret_cast<int (*)()>(find_symbol(library, "ggml_backend_score"));
    const int32_t result = score == nullptr ? 1 : score();
    close_library(library);
    return result;
}

int32_t engine_backend_load(const char* path) {
    return guarded([&] {
        capture_log();
        clear_logged_errors();
        // The library is opened here first, since ggml does not always say which of its dependencies is missing.
        void* library = open_library(path);
        if (library == nullptr) throw std::runtime_error(library_error());
        // A backend that is linked into ggml has no entry point, and has registered its devices already.
        if (find_symbol(library, "ggml_backend_init") == nullptr) return;
        if (ggml_backend_load(name_for_ggml(path).c_str()) == nullptr) throw failure("the backend found no driver");
    });
}

int32_t engine_backend_connect(const char* endpoint) {
    return guarded([&] {
        clear_logged_errors();
        const ggml_backend_reg_t rpc = ggml_backend_reg_by_name("RPC");
        void* address = rpc ? ggml_backend_reg_get_proc_address(rpc, "ggml_backend_rpc_add_server") : nullptr;
        if (address == nullptr) throw std::runtime_error("this runtime has no RPC backend");
        const ggml_backend_reg_t node = reinterpret_cast<ggml_backend_reg_t (*)(const char*)>(address)(endpoint);
        if (node == nullptr) throw failure("the node does not answer");
        ggml_backend_register(node);
    });
}

int32_t engine_devices() {
    return guarded([] {
        std::vector<JsonObject> devices;
        for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
            const ggml_backend_dev_t device = ggml_backend_dev_get(index);
            size_t free = 0;
            size_t total = 0;
            ggml_backend_dev_memory(device, &free, &total);
            devices.push_back(JsonObject()
                                  .text("name", ggml_backend_dev_name(device))
                                  .text("description", ggml_backend_dev_description(device))
                                  .text("registry", ggml_backend_reg_name(ggml_backend_dev_backend_reg(device)))
                                  .text("kind", kind_of(device))
                                  .number("freeBytes", free)
                                  .number("totalBytes", total));
        }
        reply(json_array(devices));
    });
}

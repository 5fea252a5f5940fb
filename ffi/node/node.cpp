#include "node.h"

#include <cerrno>
#include <cstring>
#include <sstream>
#include <stdexcept>

#include "ggml-backend.h"
#include "ggml-rpc.h"
#include "shared/system.h"

namespace {

// Null if the RPC backend has no such function. Ours are defined in kernels/rpc.
template <class Function>
Function* rpc_function(const char* name) {
    const ggml_backend_reg_t rpc = ggml_backend_reg_by_name("RPC");
    return rpc ? reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(rpc, name)) : nullptr;
}

ggml_backend_dev_t device_named(const std::string& name) {
    const ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str());
    if (device == nullptr) throw std::runtime_error("there is no " + name);
    return device;
}

}  // namespace

int32_t engine_node_serve(const char* endpoint, const char* devices, const char* descriptions, int32_t threads,
                          const char* cache, int64_t cache_bytes) {
    return engine::guarded([&] {
        const auto serve = rpc_function<decltype(ggml_backend_rpc_start_server)>("ggml_backend_rpc_start_server");
        if (serve == nullptr) throw std::runtime_error("this runtime has no RPC backend");

        std::vector<ggml_backend_dev_t> offered;
        std::istringstream names(devices);
        for (std::string name; std::getline(names, name, ',');) offered.push_back(device_named(name));

        const char* folder = *cache == '\0' ? nullptr : cache;
        const auto configure = rpc_function<void(const char*, const char*, uint64_t, void*)>("engine_configure_node");
        if (configure != nullptr)
            configure(descriptions, folder, cache_bytes, engine::find_in_llama("engine_cpu_function"));
        serve(endpoint, folder, threads, offered.size(), offered.data());
        throw std::runtime_error(std::string("ggml's server gave up: ") + std::strerror(errno));
    });
}

int32_t engine_node_describe(const char* device) {
    return engine::guarded([&] {
        const auto describe = rpc_function<const char*(ggml_backend_dev_t)>("engine_describe_device");
        if (describe != nullptr) engine::reply(describe(device_named(device)));
    });
}

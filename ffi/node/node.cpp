#include "node.h"

#include <cerrno>
#include <cstring>
#include <sstream>
#include <stdexcept>

#include "ggml-backend.h"
#include "ggml-rpc.h"

int32_t engine_node_serve(const char* endpoint, const char* devices, int32_t threads, const char* cache) {
    return engine::guarded([&] {
        const ggml_backend_reg_t rpc = ggml_backend_reg_by_name("RPC");
        void* address = rpc ? ggml_backend_reg_get_proc_address(rpc, "ggml_backend_rpc_start_server") : nullptr;
        if (address == nullptr) throw std::runtime_error("this runtime has no RPC backend");

        std::vector<ggml_backend_dev_t> offered;
        std::istringstream names(devices);
        for (std::string name; std::getline(names, name, ',');) {
            offered.push_back(ggml_backend_dev_by_name(name.c_str()));
            if (offered.back() == nullptr) throw std::runtime_error("there is no " + name);
        }

        const auto serve = reinterpret_cast<decltype(&ggml_backend_rpc_start_server)>(address);
        serve(endpoint, *cache == '\0' ? nullptr : cache, threads, offered.size(), offered.data());
        throw std::runtime_error(std::string("ggml's server gave up: ") + std::strerror(errno));
    });
}

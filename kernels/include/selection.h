// Which of our kernels a device uses. The CPU has the delta net, attention, and products for any number of tokens.
#pragma once

#include <bitset>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "ggml-backend.h"

namespace engine {

constexpr uint32_t MAX_PRODUCT_TOKENS = 128;

/** Bit n - 1 stands for products with n tokens. */
using TokenCounts = std::bitset<MAX_PRODUCT_TOKENS>;

struct Selection {
    bool attention;
    /** Whether long chunks take our attention shader too. If not, upstream's runs on a copy of their cells. */
    bool prompt_attention;
    bool hadamard;
    bool zaya;
    bool delta_net;
    TokenCounts dense_products;
    TokenCounts expert_products;
};

/** For llama.cpp's own tools, which select nothing: all kernels with `ENGINE_KERNELS=on`, else none. */
inline Selection selection_by_environment() {
    const char* mode = getenv("ENGINE_KERNELS");
    if (!mode || std::string_view(mode) != "on") return {};
    return {true, true, true, true, true, ~TokenCounts(), ~TokenCounts()};
}

inline bool has_count(const TokenCounts& products, int64_t tokens) {
    return tokens >= 1 && tokens <= MAX_PRODUCT_TOKENS && products[tokens - 1];
}

/** Must come before a context is made on the device. Returns false if the device can run none of our kernels. */
using SelectKernels = bool (*)(ggml_backend_dev_t device, const Selection& selection);

/** Null unless the device's backend is one that we build with kernels. */
inline SelectKernels kernel_selector(ggml_backend_dev_t device) {
    ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(device);
    if (!backend) return nullptr;
    return reinterpret_cast<SelectKernels>(ggml_backend_reg_get_proc_address(backend, "engine_select_kernels"));
}

}  // namespace engine

// Which of our kernels a device uses. The CPU has the delta net, both kinds of attention, and products for any number
// of tokens.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <optional>
#include <string_view>

#include "ggml-backend.h"

namespace engine {

/** A product with more tokens than this is a prompt's. */
constexpr uint32_t MAX_SHORT_TOKENS = 128;

/** Bit n - 1 stands for products with n tokens, and the last bit for all those of prompts. */
using TokenCounts = std::bitset<MAX_SHORT_TOKENS + 1>;

/** Prompts' products and their attention each have so many variants of tile and subgroup size. */
constexpr uint32_t VARIANTS = 4;

/** In place of a variant, this leaves a prompt's product to llama.cpp. */
constexpr uint32_t UPSTREAM = VARIANTS;

/** A tensor of weights: its `ggml_type`, its width, its rows and its experts. */
using WeightShape = std::array<int64_t, 4>;

inline WeightShape shape_of(const ggml_tensor* weights) {
    return {weights->type, weights->ne[0], weights->ne[1], weights->ne[2]};
}

/** Nothing if the device's default holds. */
template <class Key>
std::optional<uint32_t> variant_in(const std::map<Key, uint32_t>& variants, const Key& key) {
    const auto found = variants.find(key);
    return found == variants.end() ? std::nullopt : std::optional(found->second);
}

struct Selection {
    bool attention;
    /** Whether long chunks take our attention shader too. If not, upstream's runs on a copy of their cells. */
    bool prompt_attention;
    bool hadamard;
    bool zaya;
    bool delta_net;
    bool sparse_attention;
    bool streams;
    TokenCounts dense_products;
    TokenCounts expert_products;
    std::map<WeightShape, uint32_t> product_variants;
    /** By the size of a key. */
    std::map<int64_t, uint32_t> attention_variants;
};

/** For llama.cpp's own tools, which select nothing: all kernels with `ENGINE_KERNELS=on`, else none. */
inline Selection selection_by_environment() {
    const char* mode = getenv("ENGINE_KERNELS");
    if (!mode || std::string_view(mode) != "on") return {};
    return {true, true, true, true, true, true, true, ~TokenCounts(), ~TokenCounts(), {}, {}};
}

inline bool has_count(const TokenCounts& products, int64_t tokens) {
    return tokens >= 1 && products[std::min<int64_t>(tokens - 1, MAX_SHORT_TOKENS)];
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

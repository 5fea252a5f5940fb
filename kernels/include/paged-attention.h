// Attention in which each token reads its own sequence's cells of the pool. libllama builds the operation, and the
// Vulkan backend runs it. It has no mask, and its tensors' shapes depend on neither the sequences nor their lengths.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "ggml.h"

namespace engine {

/** Cells that lie side by side in the pool. */
struct Extent {
    uint32_t cell;
    uint32_t count;
};

/** Consecutive tokens of a batch that belong to one sequence. */
struct Chunk {
    uint32_t first_token;
    uint32_t tokens;
    /** The cells that any of them reads, in the order of their positions, so that placement changes no sum. */
    std::vector<Extent> extents;
    uint32_t cells;
};

/** The part of its chunk's cells that a token reads. */
struct Window {
    uint32_t begin;
    uint32_t end;
};

struct BatchLayout {
    std::vector<Chunk> chunks;
    std::vector<Window> windows;
};

struct PagedAttention {
    /** Read each time that the graph is computed, so one graph serves every batch of its size. */
    const BatchLayout* layout;
    float scale;
    /** Zero for none. */
    float softcap;
};

namespace paged_attention_parameters {

/** What follows ggml's own parameters of a custom operation, which are a function, a count and a pointer. */
struct Tagged {
    uint64_t tag;
    PagedAttention attention;
};
constexpr uint64_t TAG = 0x6e74746164656770;
constexpr size_t OFFSET = GGML_MAX_OP_PARAMS - sizeof(Tagged);
static_assert(OFFSET >= 3 * sizeof(void*));

}  // namespace paged_attention_parameters

inline void set_parameters(ggml_tensor* node, const PagedAttention& attention) {
    using namespace paged_attention_parameters;
    const Tagged tagged{TAG, attention};
    std::memcpy(reinterpret_cast<char*>(node->op_params) + OFFSET, &tagged, sizeof(tagged));
}

/**
 * `q` is [head size, heads, tokens], `k` and `v` are [head size, KV heads, the pool's cells], and `sinks` is [heads] or
 * null. The result is [V's head size, heads, tokens].
 */
inline ggml_tensor* paged_attention(ggml_context* context, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v,
                                    ggml_tensor* sinks, const PagedAttention& attention) {
    const auto on_cpu = [](ggml_tensor*, int, int, void*) { GGML_ABORT("paged attention was sent to the CPU"); };
    ggml_tensor* operands[] = {q, k, v, sinks};
    ggml_tensor* node =
        ggml_custom_4d(context, GGML_TYPE_F32, v->ne[0], q->ne[1], q->ne[2], 1, operands, 4, on_cpu, 1, nullptr);
    set_parameters(node, attention);
    return node;
}

/** The node's parameters. Their `layout` is null if it is another operation. */
inline PagedAttention as_paged_attention(const ggml_tensor* node) {
    using namespace paged_attention_parameters;
    if (node->op != GGML_OP_CUSTOM) return {};
    Tagged tagged;
    std::memcpy(&tagged, reinterpret_cast<const char*>(node->op_params) + OFFSET, sizeof(tagged));
    return tagged.tag == TAG ? tagged.attention : PagedAttention{};
}

}  // namespace engine

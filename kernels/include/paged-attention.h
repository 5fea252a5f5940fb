// Attention in which each token reads its own sequence's cells of the pool. libllama builds the operation, and the
// Vulkan backend runs it. It has no mask, and its tensors' shapes depend on neither the sequences nor their lengths.
#pragma once

#include <vector>

#include "custom-operation.h"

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
    static constexpr uint64_t TAG = 0x6e74746164656770;
    /** Read each time that the graph is computed, so one graph serves every batch of its size. */
    const BatchLayout* layout;
    float scale;
    /** Zero for none. */
    float softcap;
    /**
     * The result gets a Hadamard rotation in blocks of this many values, or none if it is zero, as it always is for
     * attention over lists. It has 64 bits so that the structure has no padding, since a node is sent its bytes.
     */
    int64_t rotation = 0;
};

/**
 * `q` is [head size, heads, tokens], `k` and `v` are [head size, KV heads, the pool's cells], and `sinks` is [heads] or
 * null. The result is [V's head size, heads, tokens]. With `lists`, as in sparse-attention.h, the extents are of places
 * in those, which hold the cells.
 */
inline ggml_tensor* paged_attention(ggml_context* context, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v,
                                    ggml_tensor* sinks, const PagedAttention& attention, ggml_tensor* lists = nullptr,
                                    ggml_custom_op_t on_cpu = no_cpu_kernel) {
    return custom_operation(context, attention, {v->ne[0], q->ne[1], q->ne[2]}, {q, k, v, sinks, lists}, on_cpu);
}

inline const ggml_tensor* lists_of(const ggml_tensor* attention) { return attention->src[4]; }

/** The node's parameters. Their `layout` is null if it is another operation. */
inline PagedAttention as_paged_attention(const ggml_tensor* node) {
    return parameters_of<PagedAttention>(node).value_or(PagedAttention{});
}

}  // namespace engine

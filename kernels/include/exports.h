// What libllama offers the bridge: its choices, and the pieces from which a probe builds the same graphs as a model.
#pragma once

#include <functional>

#include "delta-net.h"
#include "llama.h"
#include "selection.h"
#include "sparse-attention.h"

namespace engine {

/** Where a graph's operations run. `weights` stands for the device that holds it. */
struct Placement {
    std::function<bool(const ggml_tensor* node, const ggml_tensor* weights)> has_kernel;
    std::function<void(ggml_tensor* node, const ggml_tensor* weights)> assign;
};

/**
 * Rewrites a graph to use our products wherever a device has them, each fused with the operations around it, and fuses
 * the rotations around attention. Tensors that the graph still computes keep their identity. The new ones are made in
 * `context`. False if nothing changes.
 */
LLAMA_API bool fuse_products(ggml_context* context, ggml_cgraph* graph, const Placement& placement);

/** The result has a row for each token. The CPU can compute it too. */
LLAMA_API ggml_tensor* delta_net(ggml_context* context, const DeltaOperands& operands, const DeltaSizes& sizes,
                                 const DeltaBatch& batch, float epsilon);

/** The two operations of sparse attention. The CPU can compute them too. */
LLAMA_API ggml_tensor* choose_cells(ggml_context* context, const Choice& choice, const ChoiceOperands& operands);
LLAMA_API ggml_tensor* listed_attention(ggml_context* context, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v,
                                        ggml_tensor* sinks, const PagedAttention& attention, ggml_tensor* lists);

/**
 * The delta net and sparse attention are in libllama, so every processor has them. This must come before a context is
 * made.
 */
LLAMA_API void select_portable_kernels(const Selection& selection);

/**
 * Has another thread read from the file what Flash-Next's n-gram table has for some consecutive tokens. The first few
 * are only the start of the others' n-grams. It does nothing for any other model.
 */
LLAMA_API void read_ngrams_ahead(llama_context* context, const llama_token* tokens, size_t count);

/** The tokens from `start` up to `end`. */
struct TokenGap {
    int32_t start, end;
};

/** From their next pass on, this process's MTP heads leave those tokens out. An empty gap gives them all again. */
LLAMA_API void limit_draft_vocabulary(TokenGap gap);

}  // namespace engine

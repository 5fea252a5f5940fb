// How a block's output joins ZAYA's residual stream, and the norm that follows.
#pragma once

#include "step.h"

namespace engine {

/** `(x + bias) * scale`, for each channel. */
struct Scaling {
    ggml_tensor *scale, *bias;

    ggml_tensor* of(ggml_context* context, ggml_tensor* x) const {
        return ggml_mul(context, ggml_add(context, x, bias), scale);
    }
};

struct MergeWeights {
    Scaling block, residual;
};

/** Both are [width, tokens]. */
struct ResidualStream {
    ggml_tensor *hidden, *normed;
};

struct ZayaMerge {
    static constexpr uint64_t TAG = 0x656772656d61797a;
    float epsilon;
};

inline ResidualStream merged(const StepBuilder& builder, const MergeWeights& weights, ggml_tensor* block,
                             ggml_tensor* residual, ggml_tensor* norm) {
    ggml_context* context = builder.context;
    ggml_tensor* node =
        custom_operation(context, ZayaMerge{builder.epsilon}, shape_of_results(2, ggml_nelements(block)),
                         {block, residual, weights.block.scale, weights.block.bias, weights.residual.scale,
                          weights.residual.bias, norm});
    if (builder.takes(node, weights.block.scale)) {
        const std::array<int64_t, 3> shape{block->ne[0], block->ne[1], 1};
        return {result_of(context, node, 0, shape), result_of(context, node, 1, shape)};
    }
    ggml_tensor* hidden = ggml_add(context, weights.block.of(context, block), weights.residual.of(context, residual));
    return {hidden, builder.normed(hidden, norm)};
}

}  // namespace engine

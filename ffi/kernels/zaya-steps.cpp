#include "zaya-steps.h"

#include "zaya/convolution.h"
#include "zaya/merge.h"
#include "zaya/router.h"

namespace engine {
namespace {

using Results = std::vector<ggml_tensor*>;

ggml_tensor* floats(Operands& operands, int64_t width, int64_t rows = 1, int64_t planes = 1) {
    return operands.random(GGML_TYPE_F32, {width, rows, planes}, 1);
}

// A random matrix, scaled so that a product's values are about as large as its input's.
ggml_tensor* matrix(Operands& operands, const Json& operation, int64_t width, int64_t rows) {
    return operands.random(type_named(operation.at("type")), {width, rows, 1}, std::sqrt(3.0f / width));
}

Results merge(Operands& operands, const StepBuilder& builder, const Json& operation, int64_t tokens) {
    const int64_t width = operation.at("width");
    const auto row = [&] { return floats(operands, width); };
    const MergeWeights weights{{row(), row()}, {row(), row()}};
    ggml_tensor *norm = row(), *block = floats(operands, width, tokens), *residual = floats(operands, width, tokens);
    const auto [hidden, normed] = merged(builder, weights, block, residual, norm);
    return {hidden, normed};
}

Results convolution(Operands& operands, const StepBuilder& builder, const Json& operation, int64_t tokens) {
    ggml_context* context = builder.context;
    const int64_t head = operation.at("headSize"), kv_heads = operation.at("kvHeads"),
                  sequences = operation.at("sequences");
    const int64_t queries = head * int64_t(operation.at("heads")), keys = head * kv_heads, channels = queries + keys;
    const Projections projections{floats(operands, queries, tokens), floats(operands, keys, tokens),
                                  floats(operands, keys / 2, tokens), floats(operands, keys / 2, tokens)};
    ggml_tensor* taps =
        ggml_reshape_4d(context, matrix(operands, operation, head, 2 * channels), head, head, channels / head, 2);
    const ConvolutionWeights weights{{floats(operands, 2, channels), floats(operands, channels)},
                                     {taps, floats(operands, channels)},
                                     floats(operands, kv_heads)};
    ggml_tensor* earlier = floats(operands, 2, channels + keys / 2, sequences);
    const auto [query, key, value, history] = attending_heads(builder, weights, projections, earlier);
    return {query, key, value, history};
}

Results router(Operands& operands, const StepBuilder& builder, const Json& operation, int64_t tokens) {
    ggml_context* context = builder.context;
    const int64_t size = operation.at("stateSize"), choices = int64_t(operation.at("experts")) + 1;
    const auto layer = [&] { return Linear{matrix(operands, operation, size, size), floats(operands, size)}; };
    const RouterWeights weights{floats(operands, size),
                                floats(operands, size),
                                layer(),
                                layer(),
                                matrix(operands, operation, size, choices),
                                operands.random(GGML_TYPE_F32, {choices, 1, 1}, 0.02f)};
    ggml_tensor* previous = operation.at("carries") ? floats(operands, size, tokens) : nullptr;
    const Route route = routed(builder, weights, floats(operands, size, tokens), previous);
    // The expert's weight is scaled up, or an error in it would be too small to notice beside the state.
    return {route.state, ggml_cast(context, route.expert, GGML_TYPE_F32), ggml_scale(context, route.share, size)};
}

}  // namespace

ggml_tensor* zaya_step(Operands& operands, const Json& operation, bool fused) {
    ggml_context* context = operands.context();
    const StepBuilder builder{context, [&](ggml_tensor*, const ggml_tensor*) { return fused; },
                              [&](ggml_tensor* weight, ggml_tensor* x) { return ggml_mul_mat(context, weight, x); },
                              1e-5f};
    const std::string step = operation.at("step");
    const auto build = step == "merge" ? merge : step == "convolution" ? convolution : router;
    ggml_tensor* all = nullptr;
    for (ggml_tensor* result : build(operands, builder, operation, operation.at("tokens"))) {
        ggml_tensor* flat = ggml_reshape_1d(context, ggml_is_contiguous(result) ? result : ggml_cont(context, result),
                                            ggml_nelements(result));
        all = all ? ggml_concat(context, all, flat, 0) : flat;
    }
    return all;
}

}  // namespace engine

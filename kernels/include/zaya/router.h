// ZAYA's router: a small network with a state that passes from layer to layer, which picks one expert or none.
#pragma once

#include "step.h"

namespace engine {

struct RouterWeights {
    /** Weighs the previous layer's state, so the first layer has none. */
    ggml_tensor* carry;
    ggml_tensor* norm;
    Linear first, second;
    ggml_tensor *scores, *balance;
};

struct Route {
    /** [state size, tokens], for the next layer. */
    ggml_tensor* state;
    /** [1, tokens]. The router's last choice is to skip: such a token still runs the best expert, for a share of 0. */
    ggml_tensor* expert;
    /** [1, 1, tokens], what the expert's output is multiplied by. */
    ggml_tensor* share;
};

struct ZayaRouter {
    static constexpr uint64_t TAG = 0x74756f726179617a;
    float epsilon;
};

inline Route plain_route(const StepBuilder& builder, const RouterWeights& weights, ggml_tensor* state,
                         ggml_tensor* previous) {
    ggml_context* context = builder.context;
    if (previous) state = ggml_add(context, state, ggml_mul(context, previous, weights.carry));
    ggml_tensor* x = builder.normed(state, weights.norm);
    for (const Linear& each : {weights.first, weights.second}) x = ggml_gelu_erf(context, each.of(builder, x));
    ggml_tensor* probabilities = ggml_soft_max(context, builder.product(weights.scores, x));
    ggml_tensor* scores = ggml_add(context, probabilities, weights.balance);

    const int64_t choices = scores->ne[0], tokens = scores->ne[1];
    const auto real = [&](ggml_tensor* all) { return ggml_view_2d(context, all, choices - 1, tokens, all->nb[1], 0); };
    const auto best = [&](ggml_tensor* of) { return ggml_reshape_2d(context, ggml_argmax(context, of), 1, tokens); };
    ggml_tensor* shares =
        ggml_reshape_3d(context, ggml_pad(context, real(probabilities), 1, 0, 0, 0), 1, choices, tokens);
    return {state, best(ggml_cont(context, real(scores))), ggml_get_rows(context, shares, best(scores))};
}

/** `input` is the layer's own part of the state, and `previous` the state of the layer before it, if any. */
inline Route routed(const StepBuilder& builder, const RouterWeights& weights, ggml_tensor* input,
                    ggml_tensor* previous) {
    ggml_context* context = builder.context;
    ggml_tensor* node = custom_operation(
        context, ZayaRouter{builder.epsilon}, shape_of_results(3, ggml_nelements(input)),
        {input, weights.norm, weights.first.weight, weights.first.bias, weights.second.weight, weights.second.bias,
         weights.scores, weights.balance, previous, previous ? weights.carry : nullptr});
    if (!builder.takes(node, weights.scores)) return plain_route(builder, weights, input, previous);
    const int64_t tokens = input->ne[1];
    ggml_tensor* expert = result_of(context, node, 1, {1, tokens, 1});
    expert->type = GGML_TYPE_I32;
    return {result_of(context, node, 0, {input->ne[0], tokens, 1}), expert,
            result_of(context, node, 2, {1, 1, tokens})};
}

}  // namespace engine

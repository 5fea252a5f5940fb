#include "feed-forward.h"

namespace engine {
namespace {

// A network of dense weights, or of the experts that `ids` chooses.
struct Network {
    Operands& operands;
    const Json& operation;
    int64_t experts;
    ggml_tensor* ids;

    // The random weights are scaled so that the result's values are about as large as the input's.
    ggml_tensor* product(const char* type, ggml_tensor* input, int64_t rows, bool scaled = false) const {
        ggml_context* context = operands.context();
        const ggml_type stored = type_named(operation.value(type, std::string(operation.at("type"))));
        ggml_tensor* weights = operands.random(stored, {input->ne[0], rows, experts}, std::sqrt(3.0f / input->ne[0]));
        ggml_tensor* result =
            ids ? ggml_mul_mat_id(context, weights, input, ids) : ggml_mul_mat(context, weights, input);
        if (scaled) {
            ggml_tensor* scales =
                ggml_reshape_3d(context, operands.random(GGML_TYPE_F32, {experts, 1, 1}, 2), 1, experts, 1);
            scales = ggml_repeat_4d(context, scales, 1, experts, ids->ne[1], 1);
            result = ggml_mul(context, result, ggml_get_rows(context, scales, ids));
        }
        if (!operation.value("biases", false)) return result;
        ggml_tensor* bias = operands.random(GGML_TYPE_F32, {rows, experts, 1}, 0.5f);
        return ids ? ggml_add_id(context, result, bias, ids) : ggml_add(context, result, bias);
    }

    ggml_tensor* gated(ggml_tensor* gate, ggml_tensor* up) const {
        const std::string activation = operation.value("activation", "swiglu");
        if (activation == "swigluOai") return ggml_swiglu_oai(operands.context(), gate, up, 1.702f, 1.5f);
        if (activation == "swigluClamp") return ggml_swiglu_clamp(operands.context(), gate, up, 1.5f);
        return (activation == "geglu" ? ggml_geglu_split : ggml_swiglu_split)(operands.context(), gate, up);
    }

    ggml_tensor* of(ggml_tensor* input) const {
        const int64_t inner = operation.at("inner");
        ggml_tensor *gate, *up;
        if (operation.value("merged", false)) {
            ggml_tensor* both = product("type", input, 2 * inner);
            const auto half = [&](size_t offset) {
                return ggml_view_3d(operands.context(), both, inner, both->ne[1], both->ne[2], both->nb[1], both->nb[2],
                                    offset);
            };
            gate = half(0);
            up = half(both->nb[1] / 2);
        } else {
            gate = product("type", input, inner);
            up = product("upType", input, inner);
        }
        return product("downType", gated(gate, up), input->ne[0], ids && operation.value("expertScales", false));
    }
};

ggml_tensor* mixture(Operands& operands, const Json& operation, ggml_tensor* input) {
    ggml_context* context = operands.context();
    const int64_t width = input->ne[0], tokens = input->ne[1];
    const int64_t experts = operation.at("experts"), choices = operation.at("choices");
    const Network network{operands, operation, experts, operands.expert_ids(experts, choices, tokens, false)};
    ggml_tensor* results = network.of(ggml_reshape_3d(context, input, width, 1, tokens));
    results = ggml_mul(context, results, operands.input({1, choices, tokens}, 1));
    ggml_tensor* sum = nullptr;
    for (int64_t choice = 0; choice < choices; ++choice) {
        ggml_tensor* own = ggml_view_2d(context, results, width, tokens, results->nb[2], choice * results->nb[1]);
        sum = sum ? ggml_add(context, sum, own) : own;
    }
    if (!operation.value("sharedExpert", false)) return sum;
    ggml_tensor* shared = Network{operands, operation, 1, nullptr}.of(input);
    return ggml_add(context, sum, ggml_mul(context, shared, ggml_sigmoid(context, operands.input({1, tokens, 1}, 3))));
}

}  // namespace

ggml_tensor* feed_forward(Operands& operands, const Json& operation) {
    ggml_context* context = operands.context();
    const int64_t width = operation.at("width");
    // The residual's values are small, so that adding them hides no error in the network's result.
    ggml_tensor* residual = operands.input({width, operation.at("tokens"), 1}, 0.3f);
    ggml_tensor* norm = operands.random(GGML_TYPE_F32, {width, 1, 1}, 2 * operation.value("gain", 1.0f));
    ggml_tensor* input = ggml_mul(context, ggml_rms_norm(context, residual, 1e-5f), norm);
    ggml_tensor* result = operation.contains("experts") ? mixture(operands, operation, input)
                                                        : Network{operands, operation, 1, nullptr}.of(input);
    return ggml_add(context, result, residual);
}

}  // namespace engine

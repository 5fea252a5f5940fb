// A step is a group of many small operations, whose dispatches would take most of a GPU's time for a token. Each is
// built as one custom operation where a kernel takes that, and otherwise from ggml's own.
#pragma once

#include <functional>

#include "custom-operation.h"

namespace engine {

struct StepBuilder {
    ggml_context* context;
    /** Whether a kernel takes the node, whose weights lie beside `weight`. */
    std::function<bool(ggml_tensor* node, const ggml_tensor* weight)> takes;
    /** Multiplies by a weight, with any adapters of it. */
    std::function<ggml_tensor*(ggml_tensor* weight, ggml_tensor* input)> product;
    /** Of the model's RMS norms. */
    float epsilon;

    ggml_tensor* normed(ggml_tensor* x, ggml_tensor* weight) const {
        return ggml_mul(context, ggml_rms_norm(context, x, epsilon), weight);
    }
};

struct Linear {
    ggml_tensor *weight, *bias;

    ggml_tensor* of(const StepBuilder& builder, ggml_tensor* x) const {
        return ggml_add(builder.context, builder.product(weight, x), bias);
    }
};

}  // namespace engine

// Operations of our own in a ggml graph. libllama builds them, and our Vulkan kernels run them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "ggml.h"

namespace engine {

/** What follows ggml's own parameters of a custom operation, which are a function, a count and a pointer. */
template <class Parameters>
struct Tagged {
    uint64_t tag;
    Parameters parameters;
};

constexpr size_t TAGGED_OFFSET = 3 * sizeof(void*);

/** `Parameters::TAG` tells the operations apart. */
template <class Parameters>
void set_parameters(ggml_tensor* node, const Parameters& parameters) {
    const Tagged<Parameters> tagged{Parameters::TAG, parameters};
    static_assert(TAGGED_OFFSET + sizeof(tagged) <= GGML_MAX_OP_PARAMS);
    std::memcpy(reinterpret_cast<char*>(node->op_params) + TAGGED_OFFSET, &tagged, sizeof(tagged));
}

/** Nothing if the node is another operation. */
template <class Parameters>
std::optional<Parameters> parameters_of(const ggml_tensor* node) {
    if (node->op != GGML_OP_CUSTOM) return {};
    Tagged<Parameters> tagged;
    std::memcpy(&tagged, reinterpret_cast<const char*>(node->op_params) + TAGGED_OFFSET, sizeof(tagged));
    return tagged.tag == Parameters::TAG ? std::optional(tagged.parameters) : std::nullopt;
}

/** llama.cpp builds a Hadamard rotation as a product with its matrix, and marks it. Its block is the node's width. */
inline bool is_hadamard_product(const ggml_tensor* node) {
    return node->op == GGML_OP_MUL_MAT && node->op_params[1] == GGML_HINT_SRC0_IS_HADAMARD;
}

using OperandList = std::array<ggml_tensor*, GGML_MAX_SRC>;

inline void no_cpu_kernel(ggml_tensor*, int, int, void*) { GGML_ABORT("a Vulkan kernel was sent to the CPU"); }

template <class Parameters>
ggml_tensor* custom_operation(ggml_context* context, const Parameters& parameters, std::array<int64_t, 3> shape,
                              OperandList operands, ggml_custom_op_t on_cpu = no_cpu_kernel) {
    // ggml would take one operand fewer than a node holds.
    ggml_tensor* node = ggml_custom_4d(context, GGML_TYPE_F32, shape[0], shape[1], shape[2], 1, nullptr, 0, on_cpu,
                                       GGML_N_TASKS_MAX, nullptr);
    std::copy(operands.begin(), operands.end(), node->src);
    set_parameters(node, parameters);
    return node;
}

/** A node has one result, so several are the rows of one. Each starts where any shader can bind it. */
inline std::array<int64_t, 3> shape_of_results(int count, int64_t largest) { return {GGML_PAD(largest, 64), count, 1}; }

inline ggml_tensor* result_of(ggml_context* context, ggml_tensor* node, int index, std::array<int64_t, 3> shape) {
    const size_t row = shape[0] * sizeof(float);
    return ggml_view_3d(context, node, shape[0], shape[1], shape[2], row, row * shape[1], index * node->nb[1]);
}

}  // namespace engine

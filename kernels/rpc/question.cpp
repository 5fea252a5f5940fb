#include "question.h"

#include "host-data.h"

namespace engine::rpc {
namespace {

/** Where an asked operation's relative addresses start. It leaves room for those that are negative. */
constexpr int64_t BASE_ADDRESS = int64_t(1) << 46;

Question::Tensor shape_of(const ggml_tensor* tensor) {
    Question::Tensor shape{true, tensor->type, tensor->view_src != nullptr, int64_t(tensor->view_offs), {}, {}, -1, 0,
                           0};
    std::copy_n(tensor->ne, GGML_MAX_DIMS, shape.ne);
    std::copy_n(tensor->nb, GGML_MAX_DIMS, shape.nb);
    return shape;
}

Question::Tensor operand_of(const ggml_tensor* node, const ggml_tensor* operand) {
    const auto is_beside = [&](const ggml_tensor* other) {
        return other && other->buffer == operand->buffer && !other->data == !operand->data;
    };
    const auto first = std::find_if(node->src, std::end(node->src), is_beside);
    Question::Tensor described = shape_of(operand);
    if (operand->buffer) described.buffer = first - node->src;
    described.has_data = operand->data != nullptr;
    described.address = reinterpret_cast<intptr_t>(operand->data) - reinterpret_cast<intptr_t>((*first)->data);
    return described;
}

}  // namespace

Question Question::about(const ggml_tensor* node) {
    Question question{};
    ggml_tensor cleared = *node;
    clear_pointers(&cleared);
    std::copy(cleared.op_params, std::end(cleared.op_params), question.parameters);
    question.result = shape_of(node);
    for (int i = 0; i < GGML_MAX_SRC; ++i) {
        if (node->src[i]) question.operands[i] = operand_of(node, node->src[i]);
    }
    return question;
}

AskedOperation::AskedOperation(const Question& question) {
    fill(node, question.result);
    node.op = GGML_OP_CUSTOM;
    std::copy(question.parameters, std::end(question.parameters), node.op_params);
    bind_empty_batch(&node);
    for (int i = 0; i < GGML_MAX_SRC; ++i) {
        if (question.operands[i].is_present) fill(*(node.src[i] = &operands[i]), question.operands[i]);
    }
}

void AskedOperation::fill(ggml_tensor& tensor, const Question::Tensor& asked) {
    if (asked.type < 0 || asked.type >= GGML_TYPE_COUNT || asked.buffer >= GGML_MAX_SRC) {
        throw std::runtime_error("it names an unknown type or buffer");
    }
    tensor.type = ggml_type(asked.type);
    std::copy_n(asked.ne, GGML_MAX_DIMS, tensor.ne);
    std::copy_n(asked.nb, GGML_MAX_DIMS, tensor.nb);
    // Kernels ask only whether a tensor is a view, and not of what.
    tensor.view_src = asked.is_view ? &tensor : nullptr;
    tensor.view_offs = asked.view_offset;
    tensor.buffer = asked.buffer < 0 ? nullptr : &buffers[asked.buffer];
    tensor.data = asked.has_data ? reinterpret_cast<void*>(BASE_ADDRESS + asked.address) : nullptr;
}

}  // namespace engine::rpc

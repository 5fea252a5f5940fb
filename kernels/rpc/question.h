// A custom operation, as a node needs it to say whether it has a kernel. Shapes are not enough: a fused product wants
// its matrices close together in one buffer, and latent attention looks whether its values lie within its keys.
#pragma once

#include "ggml-backend-impl.h"
#include "messages.h"

namespace engine::rpc {

/**
 * Addresses are relative to the first operand in the same buffer. So layers that are laid out alike ask the same
 * question, and only the first waits for the network.
 */
struct Question {
    /** Its members are equally wide, so that it has no padding whose bytes could differ. */
    struct Tensor {
        int64_t is_present, type, is_view, view_offset;
        int64_t ne[GGML_MAX_DIMS], nb[GGML_MAX_DIMS];
        /** The index of the first operand in the same buffer, or -1 if it is in none. */
        int64_t buffer;
        int64_t has_data, address;
    };

    int32_t parameters[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    Tensor result;
    Tensor operands[GGML_MAX_SRC];

    static Question about(const ggml_tensor* node);
};

/** The operation that a question is about. Its buffers and addresses can be compared, and nothing more. */
class AskedOperation {
  public:
    /** Throws if the question names a type or a buffer that cannot be. */
    explicit AskedOperation(const Question& question);
    AskedOperation(const AskedOperation&) = delete;

    ggml_tensor node{};

  private:
    ggml_tensor operands[GGML_MAX_SRC]{};
    ggml_backend_buffer buffers[GGML_MAX_SRC]{};

    void fill(ggml_tensor& tensor, const Question::Tensor& asked);
};

}  // namespace engine::rpc

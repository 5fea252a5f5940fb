#include "weight-parts.h"

#include "kernel-choice.h"

namespace engine {

ggml_tensor* rows_of(ggml_context* context, const ggml_tensor* matrix, int64_t start, int64_t end) {
    ggml_tensor* rows = ggml_new_tensor_2d(context, matrix->type, matrix->ne[0], end - start);
    rows->buffer = matrix->buffer;
    rows->data = static_cast<char*>(matrix->data) + start * matrix->nb[1];
    return rows;
}

std::pair<ggml_tensor*, ggml_tensor*> split_product(const llm_graph_context& graph, ggml_tensor* matrix, int64_t rows,
                                                    ggml_tensor* input) {
    ggml_context* context = graph.ctx0;
    ggml_tensor* whole = graph.build_lora_mm(matrix, input);
    // On a GPU two products need no copies, and still take one dispatch. A shader can bind from any multiple of 256
    // bytes.
    const bool is_plain = whole->op == GGML_OP_MUL_MAT && whole->src[0] == matrix;
    const bool divides = is_plain && matrix->data && is_on_our_gpu(matrix) && rows * matrix->nb[1] % 256 == 0;
    const auto part = [&](int64_t start, int64_t end) {
        if (divides) return ggml_mul_mat(context, rows_of(context, matrix, start, end), whole->src[1]);
        return ggml_cont(context,
                         ggml_view_2d(context, whole, end - start, whole->ne[1], whole->nb[1], start * sizeof(float)));
    };
    return {part(0, rows), part(rows, matrix->ne[1])};
}

}  // namespace engine

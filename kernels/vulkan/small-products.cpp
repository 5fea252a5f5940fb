#include "small-products.h"

#include <utility>

#include "custom-operation.h"

namespace engine {
namespace {

/** Each token reads the weights again, so they must stay in the device's cache. */
constexpr size_t MAX_WEIGHT_BYTES = 2 << 20;

/** With more, upstream's matrix product is as fast. */
constexpr int64_t MAX_TOKENS = 48;

ggml_tensor as_batch(ggml_tensor tensor) {
    tensor.ne[2] *= std::exchange(tensor.ne[1], 1);
    tensor.nb[2] = tensor.nb[1];
    return tensor;
}

}  // namespace

bool is_small_product(const vk_device& device, const Selection& selection, const ggml_tensor* node) {
    if (node->op != GGML_OP_MUL_MAT || is_hadamard_product(node)) return false;
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    const auto is_plain = [&](const ggml_tensor* tensor) {
        return tensor->type == GGML_TYPE_F32 && ggml_is_matrix(tensor) && ggml_is_contiguous(tensor) &&
               tensor->ne[0] % 8 == 0 && is_bindable(device, tensor);
    };
    const bool has_few_rows = node->ne[1] > 1 && node->ne[0] < compute_units(device);
    return (has_few_rows || node->ne[1] > mul_mat_vec_max_cols) && node->ne[1] <= MAX_TOKENS &&
           has_count(selection.dense_products, node->ne[1]) && is_plain(weights) && is_plain(inputs) &&
           is_plain(node) && ggml_nbytes(weights) <= MAX_WEIGHT_BYTES;
}

void record_small_product(Recorder& recorder, const ggml_tensor* node) {
    ggml_tensor inputs = as_batch(*node->src[1]), result = as_batch(*node);
    result.src[1] = &inputs;
    ggml_tensor* nodes[] = {&result};
    ggml_cgraph graph{};
    graph.n_nodes = 1;
    graph.nodes = nodes;
    ggml_vk_mul_mat(recorder.backend, recorder.commands, &graph, 0);
}

}  // namespace engine

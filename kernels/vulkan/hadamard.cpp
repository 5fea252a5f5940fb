#include "hadamard.h"

#include "shaders.h"

namespace engine {
namespace {

enum Before : uint32_t { NOTHING, RMS_NORM, SWIGLU };

/** The backend's tables for fused nodes have room for no more. */
constexpr int MAX_FUSED = 8;

/** The threads of a workgroup of rotated_store.comp. Each holds four values, so a workgroup can rotate a head of 512.
 */
constexpr uint32_t STORE_THREADS = 128;

bool is_plain(const vk_device& device, const ggml_tensor* tensor) {
    return tensor && tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor) && tensor->ne[0] % 32 == 0 &&
           is_bindable(device, tensor);
}

/** Upstream's addition before a norm may leave sums of squares for it, and counts on the norm to move past them. */
void skip_partial_squares(ggml_backend_vk_context* backend, const ggml_tensor* source) {
    if (!backend->do_add_rms_partials_offset_calculation) return;
    backend->prealloc_size_add_rms_partials_offset += ggml_vk_rms_partials_size(backend, source);
    backend->do_add_rms_partials = backend->do_add_rms_partials_offset_calculation = false;
}

int nodes_to_rotation(const vk_device& device, const ggml_cgraph* graph, int index) {
    for (int next = index + 1; next < graph->n_nodes && next - index < MAX_FUSED; ++next) {
        const ggml_tensor *last = graph->nodes[next - 1], *node = graph->nodes[next];
        if (ggml_node_get_use_count(graph, next - 1) != 1 || last->flags & GGML_TENSOR_FLAG_OUTPUT) return 0;
        if (is_rotation(device, node) && node->src[1] == last) return next - index;
        if (node->op != GGML_OP_RESHAPE || node->src[0] != last) return 0;
    }
    return 0;
}

}  // namespace

bool is_rotation(const vk_device& device, const ggml_tensor* node) {
    return is_hadamard_product(node) && node->ne[0] == H32_BLOCK && is_plain(device, node->src[1]) &&
           is_plain(device, node);
}

int nodes_in_fused_rotation(const vk_device& device, const ggml_cgraph* graph, int index) {
    const ggml_tensor* node = graph->nodes[index];
    if (node->op == GGML_OP_GLU) {
        const bool plain = ggml_get_glu_op(node) == GGML_GLU_OP_SWIGLU && is_plain(device, node->src[0]) &&
                           is_plain(device, node->src[1]);
        return plain ? nodes_to_rotation(device, graph, index) : 0;
    }
    if (node->op != GGML_OP_RMS_NORM || !ggml_can_fuse(graph, index, {GGML_OP_RMS_NORM, GGML_OP_MUL})) return 0;
    const ggml_tensor* weights = graph->nodes[index + 1]->src[1];
    const bool plain = is_plain(device, node->src[0]) && is_plain(device, weights) && weights != node &&
                       weights->ne[0] == node->ne[0] && ggml_nrows(weights) == 1 && ggml_nrows(node) <= UINT16_MAX;
    const int after = plain ? nodes_to_rotation(device, graph, index + 1) : 0;
    return after ? after + 1 : 0;
}

void record_rotation(Recorder& recorder, const ggml_cgraph* graph, int index, int fused) {
    const ggml_tensor *node = graph->nodes[index], *result = graph->nodes[index + fused];
    const Before before = fused == 0 ? NOTHING : node->op == GGML_OP_GLU ? SWIGLU : RMS_NORM;
    const ggml_tensor* source = node->src[before == NOTHING ? 1 : 0];
    const ggml_tensor* factors = graph->nodes[index + (before == RMS_NORM)]->src[1];
    const bool by_row = before == RMS_NORM;
    const uint32_t threads =
        std::min(by_row ? 512u : 128u, recorder.backend->device->properties.limits.maxComputeWorkGroupInvocations);
    const struct {
        uint32_t quads;
        float epsilon;
    } parameters{uint32_t((by_row ? node->ne[0] : ggml_nelements(result)) / 4),
                 by_row ? ggml_get_op_params_f32(node, 0) : 0};
    const uint32_t workgroups = by_row ? ggml_nrows(node) : std::min(CEIL_DIV(parameters.quads, threads), 65535u);
    recorder.dispatch(shaders::hadamard, {threads, before},
                      {recorder.buffer(source), recorder.buffer(factors), recorder.buffer(result)}, parameters,
                      {workgroups, 1, 1});
    if (by_row) skip_partial_squares(recorder.backend, source);
}

bool supports(const vk_device& device, const ggml_tensor* node, const RotatedStore& store) {
    const ggml_tensor *values = node->src[0], *cells = node->src[1], *cache = node->src[2];
    const bool whole_blocks =
        store.block >= 32 && 4 * STORE_THREADS % store.block == 0 && cache->ne[0] % store.block == 0;
    const bool is_list = cells->type == GGML_TYPE_I64 && ggml_is_vector(cells) && is_bindable(device, cells) &&
                         cells->ne[0] <= device->properties.limits.maxComputeWorkGroupCount[0];
    return (cache->type == GGML_TYPE_Q8_0 || cache->type == GGML_TYPE_Q4_0) && ggml_is_matrix(cache) &&
           is_bindable(device, cache) && whole_blocks && is_list && is_plain(device, values);
}

void record(Recorder& recorder, const ggml_tensor* node, const RotatedStore& store) {
    const ggml_tensor *values = node->src[0], *cells = node->src[1];
    const struct {
        uint32_t row_quads, row_pairs;
    } parameters{uint32_t(node->ne[0] / 4), uint32_t(node->nb[1] / 2)};
    recorder.dispatch(shaders::rotated_store, {STORE_THREADS, uint32_t(node->type), store.block},
                      {recorder.buffer(values), recorder.buffer(cells), recorder.buffer(node)}, parameters,
                      {uint32_t(cells->ne[0]), CEIL_DIV(parameters.row_quads, STORE_THREADS), 1});
}

}  // namespace engine

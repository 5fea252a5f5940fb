#include "zaya-steps.h"

#include "selection.h"
#include "shaders.h"
#include "zaya/convolution.h"
#include "zaya/merge.h"
#include "zaya/router.h"

namespace engine {
namespace {

/** The convolution and the router read their matrices once for each token, so more are better off with products. */
constexpr int64_t MAX_MATRIX_TOKENS = 32;

/** Where the matrices are among each step's operands. */
constexpr int HEAD_TAPS = 7, FIRST = 2, SECOND = 4, SCORES = 6;

/** The router's shader unrolls its loops over the choices. */
constexpr int64_t MAX_CHOICES = 65;

bool can_read(const vk_device& device, const ggml_tensor* node, std::initializer_list<int> matrices) {
    for (int i = 0; i < GGML_MAX_SRC && node->src[i]; ++i) {
        const ggml_tensor* operand = node->src[i];
        const bool is_matrix = std::count(matrices.begin(), matrices.end(), i);
        const bool is_half = operand->type == GGML_TYPE_F16 || operand->type == GGML_TYPE_BF16;
        if (operand->type != GGML_TYPE_F32 && !(is_matrix && is_half)) return false;
        if (is_matrix && (operand->ne[0] % 8 != 0 || operand->ne[0] > most_threads(device))) return false;
        if (!ggml_is_contiguous(operand) || !is_bindable(device, operand)) return false;
    }
    return true;
}

/** Binds the result, and then the operands in their order. The first stands in for any that the node lacks. */
template <class Parameters>
void dispatch(Recorder& recorder, const Shader& shader, const ggml_tensor* node, Constants constants,
              const Parameters& parameters, std::array<uint32_t, 3> workgroups) {
    const auto at = [&](int i) { return recorder.buffer(node->src[i] ? node->src[i] : node->src[0]); };
    constants.insert(constants.begin(), most_threads(recorder.backend->device));
    recorder.dispatch(shader, constants,
                      {recorder.buffer(node), at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9)},
                      parameters, workgroups);
}

void record_merge(Recorder& recorder, const ggml_tensor* node, const ZayaMerge& merge) {
    const struct {
        uint32_t quads, stride;
        float epsilon;
    } parameters{uint32_t(node->src[0]->ne[0] / 4), uint32_t(node->ne[0] / 4), merge.epsilon};
    dispatch(recorder, shaders::zaya_merge, node, {}, parameters, {uint32_t(node->src[0]->ne[1]), 1, 1});
}

void record_convolution(Recorder& recorder, const ggml_tensor* node, const ZayaConvolution& sizes) {
    const struct {
        uint32_t query_heads, key_heads, length, stride;
        float epsilon;
    } parameters{sizes.query_heads, sizes.key_heads, sizes.length, uint32_t(node->ne[0]), ZayaConvolution::EPSILON};
    dispatch(recorder, shaders::zaya_convolution, node, {sizes.head, node->src[HEAD_TAPS]->type}, parameters,
             {uint32_t(sizes.heads()), uint32_t(sizes.tokens()), 1});
}

void record_router(Recorder& recorder, const ggml_tensor* node, const ZayaRouter& router) {
    const struct {
        uint32_t stride, carries;
        float epsilon;
    } parameters{uint32_t(node->ne[0]), node->src[GGML_MAX_SRC - 1] != nullptr, router.epsilon};
    const ggml_tensor* scores = node->src[SCORES];
    const Constants constants{uint32_t(scores->ne[0]), uint32_t(scores->ne[1]), node->src[FIRST]->type,
                              node->src[SECOND]->type, scores->type};
    dispatch(recorder, shaders::zaya_router, node, constants, parameters, {uint32_t(node->src[0]->ne[1]), 1, 1});
}

}  // namespace

bool is_zaya_step(const ggml_tensor* node) {
    return parameters_of<ZayaMerge>(node) || parameters_of<ZayaConvolution>(node) || parameters_of<ZayaRouter>(node);
}

bool supports_zaya_step(const vk_device& device, const ggml_tensor* node) {
    const int64_t width = node->src[0]->ne[0], tokens = node->src[0]->ne[1];
    if (!is_bindable(device, node)) return false;
    if (parameters_of<ZayaMerge>(node)) return width % 4 == 0 && tokens <= UINT16_MAX && can_read(device, node, {});
    if (tokens > MAX_MATRIX_TOKENS) return false;
    if (parameters_of<ZayaConvolution>(node)) return can_read(device, node, {HEAD_TAPS});
    return node->src[SCORES]->ne[1] <= std::min(width, MAX_CHOICES) && can_read(device, node, {FIRST, SECOND, SCORES});
}

void record_zaya_step(Recorder& recorder, const ggml_tensor* node) {
    if (const auto merge = parameters_of<ZayaMerge>(node)) record_merge(recorder, node, *merge);
    if (const auto sizes = parameters_of<ZayaConvolution>(node)) record_convolution(recorder, node, *sizes);
    if (const auto router = parameters_of<ZayaRouter>(node)) record_router(recorder, node, *router);
}

}  // namespace engine

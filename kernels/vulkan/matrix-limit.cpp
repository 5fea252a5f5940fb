#include "matrix-limit.h"

#include "shaders.h"

namespace engine {

constexpr uint32_t SUBGROUPS = 4;

bool supports(const vk_device& device, const ggml_tensor* node, const MatrixLoop&) {
    return cooperative_lanes(device) && node->ne[1] % SUBGROUPS == 0;
}

void record(Recorder& recorder, const ggml_tensor* node, const MatrixLoop& loop) {
    const uint32_t lanes = cooperative_lanes(recorder.backend->device, 32);
    const struct {
        uint32_t products;
        float factor;
    } parameters{loop.products, 1};
    recorder.dispatch(shaders::matrix_loop_coopmat, {SUBGROUPS * lanes, lanes}, {recorder.buffer(node)}, parameters,
                      {uint32_t(node->ne[1] / SUBGROUPS), 1, 1});
}

}  // namespace engine

#include "stream-steps.h"

#include "conversion.h"
#include "shaders.h"

namespace engine {
namespace {

uint32_t stream_width(const StreamStep& step) { return step.result.width / (step.joins() ? STREAMS : 1); }

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node, const StreamStep& step) {
    const auto is_plain = [&](const ggml_tensor* tensor) {
        return !tensor || (tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor) && is_bindable(device, tensor));
    };
    return stream_width(step) % 32 == 0 && is_plain(node) && std::all_of(node->src, std::end(node->src), is_plain);
}

void record(Recorder& recorder, const ggml_tensor* node, const StreamStep& step) {
    const Columns& result = step.result;
    const ggml_tensor* mixes = node->src[2];
    const struct {
        ShaderCopy copies[Columns::MAX_COPIES];
        uint32_t columns, writes_values;
        float epsilon;
        uint32_t quads, mix_quads, second_offset, iterations;
        float floor;
    } parameters{{copy_of(result, 0), copy_of(result, 1), copy_of(result, 2)},
                 result.count,
                 !result.only_copies,
                 step.epsilon,
                 stream_width(step) / 4,
                 mixes ? uint32_t(mixes->ne[0] / 4) : 0,
                 uint32_t(step.second_offset() / 4),
                 step.iterations,
                 step.floor};
    // The streams stand in for the operands that a step lacks.
    const auto at = [&](int i) { return recorder.buffer(node->src[i] ? node->src[i] : node->src[0]); };
    const ColumnWork work = work_for(recorder.backend->device, result, true);
    recorder.dispatch(
        shaders::streams, {work.threads, uint32_t(result.layout), work.held, step.kind, node->src[6] != nullptr},
        {recorder.buffer(node), at(0), at(1), at(2), at(3), at(4), at(5), at(6)}, parameters, work.workgroups);
}

}  // namespace engine

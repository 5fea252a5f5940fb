#include "conversion.h"

#include "shaders.h"

namespace engine {
namespace {

/**
 * An octet is eight values of a column, which a thread holds in registers. With no more than this many in each thread,
 * several workgroups fit in a compute unit at once.
 */
constexpr uint32_t FEW_OCTETS = 4;

/** The `Rows` of the shader. */
struct Rows {
    uint32_t size, per_plane, stride, plane_stride;
};

Rows rows_of(const ggml_tensor* tensor) {
    return {uint32_t(tensor->ne[0] / 4), uint32_t(tensor->ne[1]), uint32_t(tensor->nb[1] / 16),
            uint32_t(tensor->nb[2] / 16)};
}

bool has_octets(const vk_device& device, const ggml_tensor* tensor) {
    return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float) && tensor->ne[0] % 8 == 0 &&
           tensor->ne[3] == 1 && (tensor->nb[1] | tensor->nb[2]) % 16 == 0 && is_bindable(device, tensor);
}

}  // namespace

ShaderCopy copy_at(const Columns& columns, size_t start, UnitOrder order) {
    return {columns.width / 32, uint32_t(order), uint32_t(start), uint32_t((start + columns.scales_size()) / 4)};
}

ShaderCopy copy_of(const Columns& columns, uint32_t index) {
    if (index >= columns.copies()) return {};
    const UnitOrder order = UnitOrder((columns.orders >> 2 * index & 3) - 1);
    return copy_at(columns, columns.values_size() + index * columns.copy_size(), order);
}

ColumnWork work_for(const vk_device& device, const Columns& result, bool needs_whole_column) {
    const uint32_t octets = result.width / 8, copies = std::max(result.copies(), 1u), most = most_threads(device);
    // Only `UNITS` lets workgroups share a column. The other layouts' one scale depends on all of the column's values.
    if (result.layout == Layout::UNITS && !needs_whole_column)
        return {most, 1, {result.count, CEIL_DIV(octets, most), copies}};
    // A prompt has enough columns to fill the device, and they can be shorter than a large workgroup.
    uint32_t threads = result.layout == Layout::TILES ? 128 : most;
    while (2 * threads <= most && octets > FEW_OCTETS * threads) threads *= 2;
    return {threads, CEIL_DIV(octets, threads), {result.count, 1, copies}};
}

bool supports(const vk_device& device, const ggml_tensor* node, const Conversion&) {
    return has_octets(device, node->src[0]) && (!node->src[1] || has_octets(device, node->src[1]));
}

void record(Recorder& recorder, const ggml_tensor* node, const Conversion& conversion) {
    const Columns& result = conversion.result;
    const Gating& gating = conversion.gating;
    const ggml_tensor *values = node->src[0], *factors = node->src[1] ? node->src[1] : values;
    const struct {
        ShaderCopy copies[Columns::MAX_COPIES];
        Rows values, gates;
        uint32_t columns, writes_values;
        float epsilon, alpha, limit;
    } parameters{{copy_of(result, 0), copy_of(result, 1), copy_of(result, 2)},
                 rows_of(values),
                 rows_of(factors),
                 result.count,
                 !result.only_copies && (conversion.norm || gating.activation != Activation::NONE),
                 conversion.epsilon,
                 gating.alpha,
                 gating.limit};
    const ColumnWork work = work_for(recorder.backend->device, result, conversion.norm);
    recorder.dispatch(shaders::conversion,
                      {work.threads, uint32_t(result.layout), work.held, conversion.norm, uint32_t(gating.activation)},
                      {recorder.buffer(node), recorder.buffer(values), recorder.buffer(factors)}, parameters,
                      work.workgroups);
}

}  // namespace engine

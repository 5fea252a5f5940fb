#include "delta-layer.h"

#include "conversion.h"
#include "shaders.h"

namespace engine {
namespace {

/** A dispatch gets its chunks in the 128 bytes of parameters that every device has. */
constexpr size_t MAX_CHUNKS = 6;

uint32_t threads_for(const DeltaSizes& sizes) { return 4 * sizes.head; }

void record_chunks(Recorder& recorder, const ggml_tensor* node, const DeltaNet& layer, size_t first, size_t end) {
    struct {
        DeltaChunk chunks[MAX_CHUNKS];
        ShaderCopy copy;
        uint32_t key_heads, log;
        float epsilon;
    } parameters{{},
                 copy_of(layer.result, 0),
                 layer.sizes.key_heads,
                 uint32_t(layer.sizes.inputs_size(DeltaOperands::of(node).states->ne[1], 0)),
                 layer.epsilon};
    const auto at = [&](int i) { return recorder.buffer(node->src[i]); };
    for (; first < end; first += MAX_CHUNKS) {
        const uint32_t count = std::min(MAX_CHUNKS, end - first);
        std::copy_n(&layer.batch->chunks[first], count, parameters.chunks);
        recorder.dispatch(shaders::delta_net, {threads_for(layer.sizes), layer.sizes.sigmoid_gates},
                          {recorder.buffer(node), at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9)},
                          parameters, {layer.sizes.value_heads, count, 1});
    }
}

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node, const DeltaNet& layer) {
    const auto bindable = [&](const ggml_tensor* operand) { return is_bindable(device, operand); };
    return threads_for(layer.sizes) <= most_threads(device) && std::all_of(node->src, std::end(node->src), bindable);
}

void record(Recorder& recorder, const ggml_tensor* node, const DeltaNet& layer) {
    const DeltaBatch& batch = *layer.batch;
    record_chunks(recorder, node, layer, 0, batch.early);
    if (batch.early > 0) recorder.barrier();
    record_chunks(recorder, node, layer, batch.early, batch.chunks.size());
}

}  // namespace engine

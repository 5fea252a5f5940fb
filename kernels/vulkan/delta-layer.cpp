#include "delta-layer.h"

#include "conversion.h"
#include "shaders.h"

namespace engine {
namespace {

/** A dispatch gets its chunks in the 128 bytes of parameters that every device has. */
constexpr size_t MAX_CHUNKS = 6;

/**
 * Dividing a head among workgroups costs a second dispatch, for the norm and the gates. From this many tokens on, a
 * chunk saves more time than that takes.
 */
constexpr uint32_t LEAST_DIVIDED_TOKENS = 32;

/** Every piece convolves the queries and keys again, so more pieces would gain little. */
constexpr uint32_t MAX_PIECES = 4;

/**
 * A batch's barriers cut its chunks into runs, and the chunks of one run are computed side by side. This gives the
 * index of each run's first chunk, and then the number of chunks.
 */
std::vector<uint32_t> run_bounds(const DeltaBatch& batch) {
    std::vector<uint32_t> bounds{0};
    bounds.insert(bounds.end(), batch.barriers.begin(), batch.barriers.end());
    bounds.push_back(batch.chunks.size());
    return bounds;
}

/**
 * Among how many workgroups each head's rows are divided. A head must take its tokens one after another, so with one
 * workgroup for each, a device that has more compute units than heads would leave some idle.
 */
uint32_t pieces_for(const vk_device& device, const DeltaNet& layer, const std::vector<uint32_t>& bounds) {
    const auto first = layer.batch->chunks.begin();
    const auto is_long = [](const DeltaChunk& chunk) { return chunk.tokens >= LEAST_DIVIDED_TOKENS; };
    uint32_t most_long = 0;
    for (size_t run = 1; run < bounds.size(); ++run)
        most_long = std::max<uint32_t>(most_long, std::count_if(first + bounds[run - 1], first + bounds[run], is_long));
    const uint32_t busy = most_long * layer.sizes.value_heads;
    uint32_t pieces = 1;
    while (busy > 0 && pieces < MAX_PIECES && 2 * pieces * busy <= compute_units(device)) pieces *= 2;
    return pieces;
}

uint32_t threads_for(const DeltaSizes& sizes) { return 4 * sizes.head; }

void record_chunks(Recorder& recorder, const ggml_tensor* node, const DeltaNet& layer, uint32_t pieces, size_t first,
                   size_t end) {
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
        recorder.dispatch(shaders::delta_net, {threads_for(layer.sizes), layer.sizes.sigmoid_gates, pieces},
                          {recorder.buffer(node), at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9)},
                          parameters, {layer.sizes.value_heads, count, pieces});
    }
}

void record_gates(Recorder& recorder, const ggml_tensor* node, const DeltaNet& layer) {
    constexpr uint32_t THREADS = 128;
    const DeltaSizes& sizes = layer.sizes;
    const DeltaOperands operands = DeltaOperands::of(node);
    const struct {
        ShaderCopy copy;
        uint32_t heads;
        float epsilon;
    } parameters{copy_of(layer.result, 0), sizes.value_heads, layer.epsilon};
    recorder.dispatch(shaders::delta_gates, {THREADS, sizes.sigmoid_gates, sizes.head},
                      {recorder.buffer(node), recorder.buffer(operands.gates), recorder.buffer(operands.norm)},
                      parameters, {CEIL_DIV(sizes.value_heads * sizes.head / 8u, THREADS), layer.result.count, 1});
}

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node, const DeltaNet& layer) {
    const auto bindable = [&](const ggml_tensor* operand) { return is_bindable(device, operand); };
    return threads_for(layer.sizes) <= most_threads(device) && std::all_of(node->src, std::end(node->src), bindable);
}

void record(Recorder& recorder, const ggml_tensor* node, const DeltaNet& layer) {
    const std::vector<uint32_t> bounds = run_bounds(*layer.batch);
    const uint32_t pieces = pieces_for(recorder.backend->device, layer, bounds);
    for (size_t run = 1; run < bounds.size(); ++run) {
        if (run > 1) recorder.barrier();
        record_chunks(recorder, node, layer, pieces, bounds[run - 1], bounds[run]);
    }
    if (pieces == 1) return;
    recorder.barrier();
    record_gates(recorder, node, layer);
}

}  // namespace engine

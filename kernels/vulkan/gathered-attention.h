// A prompt chunk's attention over an f16 copy of its own cells, made on the device. The copy spares our shader from
// dequantizing them in every workgroup. With a mask it also suits upstream's, which alone uses NVIDIA's coopmat2.
#pragma once

#include "attention-plan.h"
#include "recorder.h"

namespace engine {

struct ChunkMasks {
    Scratch memory;
    std::vector<ggml_tensor> tensors;

    void write(Recorder& recorder, const std::vector<GatheredChunk>& chunks, const vk_subbuffer& table);
};

/** A chunk's part of a paged attention node, with the copies in place of the pool. */
struct ChunkOperands {
    ggml_tensor q, k, v, result;
};

/** The layout of a chunk whose cells have been copied. */
BatchLayout copied_layout(const BatchLayout& whole, const Chunk& chunk);

void attend_with_upstream(Recorder& recorder, const ChunkOperands& operands, const ggml_tensor& mask);

class GatheredAttention {
  public:
    static bool supports(const vk_device& device, const ggml_tensor* node);

    /** The copies hold until the next call. */
    ChunkOperands gather(Recorder& recorder, const ggml_tensor* node, const GatheredChunk& chunk,
                         const vk_subbuffer& cells);

  private:
    Scratch keys;
    Scratch values;
};

}  // namespace engine

#pragma once

#include <deque>

#include "attention-tiles.h"
#include "gathered-attention.h"

namespace engine {

/** Records paged attention. A batch is planned and uploaded once, for all layers that have the same heads. */
class Attention {
  public:
    static bool supports(const vk_device& device, const ggml_tensor* node);

    /**
     * Without prompt attention, a long chunk's cells are gathered into a copy, on which upstream's shader runs. This
     * says whether the batch is too short to hold such a chunk.
     */
    static bool gathers_nothing(const ggml_tensor* node);

    void begin_graph() { batches_used = 0; }

    void record(Recorder& recorder, const ggml_tensor* node, bool prompts);

  private:
    /** All of a node that its plan and tiles depend on. */
    using PlanKey = std::pair<const BatchLayout*, std::array<int64_t, 8>>;

    struct Batch {
        PlanKey key;
        AttentionTiles tiles;
        AttentionPlan plan;
        Scratch memory;
        vk_subbuffer table;
        vk_subbuffer cells;
        /** For each gathered chunk, what upstream's shader needs, or else what ours does. */
        ChunkMasks masks;
        std::vector<BatchLayout> copied_layouts;
    };

    Batch& batch_for(Recorder& recorder, const ggml_tensor* node, bool prompts);
    static void upload(Recorder& recorder, Batch& batch, bool with_masks);
    static void attend(Recorder& recorder, const Batch& batch, const ggml_tensor* node);

    std::deque<Batch> batches;
    size_t batches_used = 0;
    GatheredAttention gathered;
};

}  // namespace engine

// Keeps a mixture's most used experts in memory, and reads the others from the file when a batch needs them.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "residents.h"
#include "transfers.h"

namespace engine {

/** Room for all the experts of one layer, in their own order. Layers take turns in it. */
struct ExpertStream {
    ExpertMemory memory;
    const struct ExpertLayer* holder = nullptr;
    /** For each of the holder's experts, how many of its parts have been read into it. */
    std::vector<std::atomic<size_t>> parts_read;
};

struct ExpertLayer {
    std::vector<ExpertPart> parts;
    /** The tensors of its own places, and those that it has in the stream. */
    ExpertTensors kept, streamed;
    ExpertMemory memory;
    ExpertStream* stream = nullptr;
    std::optional<Residents> residents;

    int32_t experts() const { return parts[0].original->ne[parts[0].axis]; }
};

/**
 * Each layer has the same number of places, each for one expert. A batch that could need more experts than that has its
 * layers streamed: their experts are gathered in memory that the layers share. Only one graph may use it at a time.
 */
class ExpertCache {
  public:
    struct Settings {
        /** The most memory to take. If that is too little to run at all, it takes the least that it can. */
        size_t bytes;
        /** With two streams, one layer is read while the layer before it is computed. */
        size_t streams;
        int32_t experts_a_token;
        bool is_dry_run;
    };

    /** `parts` has those of each layer, in the order in which the layers run. */
    ExpertCache(std::vector<std::vector<ExpertPart>> parts, const Settings& settings);

    std::deque<ExpertLayer>& layers() { return all_layers; }
    int32_t places() const { return place_count; }

    void count_into(BytesByBufferType& bytes) const;
    size_t bytes() const;

    /** Brings the chosen experts into the layer's places, and replaces each choice by its place. */
    void keep(ExpertLayer& layer, std::vector<int32_t>& choices, int64_t tokens);

    /** Brings the chosen experts into the layer's stream. `next` is the layer to be streamed after it, if any. */
    void stream(ExpertLayer& layer, const std::vector<int32_t>& choices, int64_t tokens, ExpertLayer* next);

  private:
    std::deque<ExpertLayer> all_layers;
    std::deque<ExpertStream> streams;
    int32_t place_count = 0;
    size_t largest_part = 0;
    /** It comes last, so that its threads stop before the memory that they write is freed. */
    std::optional<Transfers> transfers;

    int32_t places_within(const Settings& settings) const;
    void read_into_stream(ExpertLayer& layer, const std::vector<int32_t>& experts);
};

}  // namespace engine

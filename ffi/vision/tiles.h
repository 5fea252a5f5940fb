#pragma once

#include <atomic>
#include <vector>

#include "projector.h"

namespace engine {

// An image file, which is decoded and cut up when a tile is first asked for.
class Tiles {
  public:
    Tiles(Projector& projector, std::vector<uint8_t> file, int32_t earlier, int32_t start)
        : projector(projector), file_(std::move(file)), earlier_(earlier), start_(start) {}

    const mtmd_input_chunk* at(int32_t tile);
    // A tile's embeddings, or none once `abandoned` is set.
    std::vector<float> encode(int32_t tile);

    Projector& projector;
    std::atomic<bool> abandoned{false};

  private:
    void cut();

    std::vector<uint8_t> file_;
    int32_t earlier_, start_;
    mtmd::input_chunks_ptr chunks_;
    std::vector<const mtmd_input_chunk*> tiles_;
};

}  // namespace engine

#pragma once

#include "mtmd-helper.h"

namespace engine {

// How the vision part shows an image to a drafter without linking to it.
class Follower {
  public:
    virtual ~Follower() = default;

    // Follows rows that the target has just computed, of an image whose positions run from `start` up to `end`.
    virtual bool follow_image(const mtmd_helper_embd_batch& rows, llama_pos start, llama_pos end) = 0;
};

}  // namespace engine

#pragma once

#include <vector>

#include "llama.h"

namespace engine {

/** A sequence that is to keep the state that another has in the middle of a batch. */
struct BatchCheckpoint {
    /** The index in the batch of the last token that the state includes. */
    uint32_t token;
    llama_seq_id holder;
};

/** In the order of their tokens. */
using BatchCheckpoints = std::vector<BatchCheckpoint>;

}  // namespace engine

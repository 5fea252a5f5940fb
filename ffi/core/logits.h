// Reading a row of logits in place.
#pragma once

#include <stdexcept>
#include <vector>

#include "llama.h"

namespace engine {

// Thrown for a NaN or an infinity among the logits, which is the device's fault and not the request's.
struct BrokenLogits : std::runtime_error {
    BrokenLogits() : std::runtime_error("the logits are not finite") {}
};

using Candidates = std::vector<llama_token_data>;

// The `k` highest logits, highest first; of equal ones, the lower token first. Banned tokens are left out.
void select_top(const float* logits, int32_t size, int32_t k, Candidates& out);

// Every logit, in the tokens' order.
void select_all(const float* logits, int32_t size, Candidates& out);

// What to subtract from a logit to get its log-probability, given the highest.
float log_normalizer(const float* logits, int32_t size, float highest);

}  // namespace engine

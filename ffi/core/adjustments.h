#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "llama.h"
#include "options.h"

namespace engine {

// Bias, bans and penalties. They touch few tokens, so they are written into the logits before any selection.
class Adjustments {
  public:
    Adjustments(const llama_vocab* vocab, const Options& options);

    void accept(llama_token token);
    void apply(float* logits, bool with_penalties);
    // For a chain in which the penalties come after another sampler.
    void penalize(llama_token_data_array& candidates) const;
    // Puts back what `apply` changed, since log-probabilities are the model's own.
    void undo(float* logits);

  private:
    float penalized(float logit, int count) const;

    std::vector<llama_logit_bias> biases_;
    float repeat_;
    float frequency_;
    float presence_;
    size_t window_size_;
    std::deque<llama_token> window_;
    std::unordered_map<llama_token, int> counts_;
    std::vector<std::pair<llama_token, float>> originals_;
};

}  // namespace engine

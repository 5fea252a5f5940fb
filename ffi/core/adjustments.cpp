#include "adjustments.h"

#include <cmath>
#include <stdexcept>

#include "shared/system.h"

using namespace engine;

namespace {

// Only newer versions of llama.cpp know of tokens that a model must never produce.
std::vector<llama_token> suppressed(const llama_vocab* vocab) {
    using Ask = const llama_token* (*)(const llama_vocab*, int32_t*);
    static const auto ask = reinterpret_cast<Ask>(find_in_llama("llama_vocab_get_suppress_tokens"));
    int32_t count = 0;
    const llama_token* tokens = ask == nullptr ? nullptr : ask(vocab, &count);
    return {tokens, tokens + count};
}

}  // namespace

Adjustments::Adjustments(const llama_vocab* vocab, const Options& options)
    : repeat_(options.number("repeat_penalty", 1)),
      frequency_(options.number("frequency_penalty")),
      presence_(options.number("presence_penalty")),
      window_size_(static_cast<size_t>(static_cast<int64_t>(options.number("repeat_last_n")))) {
    if (repeat_ == 1 && frequency_ == 0 && presence_ == 0) window_size_ = 0;

    const auto amounts = options.all("bias");
    for (const llama_token token : Options::integers(options.text("bias_tokens"))) {
        if (token < 0 || token >= llama_vocab_n_tokens(vocab))
            throw std::runtime_error("a biased token is out of range");
        biases_.push_back({token, std::strtof(amounts.at(biases_.size()).c_str(), nullptr)});
    }
    for (const llama_token token : suppressed(vocab)) biases_.push_back({token, -INFINITY});
}

void Adjustments::accept(llama_token token) {
    // A negative token stands for a cell of an image, and is never penalized.
    if (window_size_ == 0 || token < 0) return;
    window_.push_back(token);
    ++counts_[token];
    if (window_.size() <= window_size_) return;
    if (--counts_[window_.front()] == 0) counts_.erase(window_.front());
    window_.pop_front();
}

void Adjustments::apply(float* logits, bool with_penalties) {
    // A huge bias or penalty must not make an infinity, which would pass for a fault of the device.
    const auto set = [&](llama_token token, float logit) {
        originals_.emplace_back(token, logits[token]);
        if (std::isfinite(logits[token])) logits[token] = logit > 1e30f ? 1e30f : logit;
    };
    for (const auto& [token, bias] : biases_) set(token, logits[token] + bias);
    if (!with_penalties) return;
    for (const auto& [token, count] : counts_) set(token, penalized(logits[token], count));
}

void Adjustments::penalize(llama_token_data_array& candidates) const {
    if (counts_.empty()) return;
    for (auto* each = candidates.data; each < candidates.data + candidates.size; ++each) {
        const auto seen = counts_.find(each->id);
        if (seen != counts_.end()) each->logit = penalized(each->logit, seen->second);
    }
    candidates.sorted = false;
}

float Adjustments::penalized(float logit, int count) const {
    return (logit > 0 ? logit / repeat_ : logit * repeat_) - (count * frequency_ + presence_);
}

void Adjustments::undo(float* logits) {
    for (; !originals_.empty(); originals_.pop_back()) logits[originals_.back().first] = originals_.back().second;
}

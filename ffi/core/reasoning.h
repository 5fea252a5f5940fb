#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "llama.h"
#include "options.h"

namespace engine {

// Follows whether a reply is inside a reasoning block, and closes a block that has used up its budget.
class Reasoning {
  public:
    using Tokens = std::vector<llama_token>;

    Reasoning(const llama_vocab* vocab, const Options& options)
        : vocab_(vocab),
          closing_(Options::integers(options.text("reasoning_closing"))),
          budget_(static_cast<int64_t>(options.number("reasoning_budget", -1))) {
        for (const auto& list : options.all("reasoning_start")) starts_.push_back(Options::integers(list));
        for (const auto& list : options.all("reasoning_end")) ends_.push_back(Options::integers(list));
        for (const llama_token token : Options::integers(options.text("reasoning_prefill"))) accept(token);
    }

    bool inside() const { return inside_; }

    // The token that must come next, if the block is being closed.
    std::optional<llama_token> forced() const {
        const bool due = closed_ > 0 || (budget_ >= 0 && spent_ >= budget_ && missing_bytes_ == 0);
        if (!inside_ || !due || closed_ >= closing_.size()) return std::nullopt;
        return closing_[closed_];
    }

    // Returns the block's end marker if this token completes it.
    const Tokens* accept(llama_token token) {
        if (starts_.empty()) return nullptr;
        if (forced()) ++closed_;
        since_marker_.push_back(token);
        const Tokens* marker = just_seen(inside_ ? ends_ : starts_);
        if (marker == nullptr) {
            if (inside_) spend(token);
            return nullptr;
        }
        since_marker_.clear();
        spent_ = closed_ = missing_bytes_ = 0;
        inside_ = !inside_;
        return inside_ ? nullptr : marker;
    }

  private:
    const Tokens* just_seen(const std::vector<Tokens>& markers) const {
        for (const auto& marker : markers) {
            const bool fits = !marker.empty() && marker.size() <= since_marker_.size();
            if (fits && std::equal(marker.rbegin(), marker.rend(), since_marker_.rbegin())) return &marker;
        }
        return nullptr;
    }

    // Also notes how much of a character is still to come, so that the block is not closed in the middle of one.
    void spend(llama_token token) {
        ++spent_;
        char piece[256];
        const int32_t length = llama_token_to_piece(vocab_, token, piece, sizeof(piece), 0, false);
        for (int32_t index = 0; index < length; ++index) {
            const auto byte = static_cast<unsigned char>(piece[index]);
            const bool continues = (byte & 0xC0) == 0x80;
            missing_bytes_ =
                continues ? std::max(missing_bytes_ - 1, 0) : (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
        }
    }

    const llama_vocab* vocab_;
    std::vector<Tokens> starts_;
    std::vector<Tokens> ends_;
    Tokens closing_;
    int64_t budget_;

    bool inside_ = false;
    Tokens since_marker_;
    int64_t spent_ = 0;
    size_t closed_ = 0;
    int missing_bytes_ = 0;
};

}  // namespace engine

#pragma once

#include <vector>

#include "llama.h"

namespace engine {

// The tokens of one call to llama_decode, each of one slot.
class Batch {
  public:
    void clear() {
        tokens_.clear();
        positions_.clear();
        slots_.clear();
        outputs_.clear();
    }

    // Adds `count` tokens, asking for output from the last `outputs`.
    void add(int32_t slot, int32_t position, const int32_t* tokens, int32_t count, int32_t outputs) {
        for (int32_t index = 0; index < count; ++index) {
            tokens_.push_back(tokens[index]);
            positions_.push_back(position + index);
            slots_.push_back(slot);
            outputs_.push_back(index >= count - outputs);
        }
    }

    int32_t size() const { return static_cast<int32_t>(tokens_.size()); }

    // Valid until the batch changes.
    llama_batch view() {
        slot_counts_.assign(slots_.size(), 1);
        slot_lists_.clear();
        for (auto& slot : slots_) slot_lists_.push_back(&slot);
        return {size(),         tokens_.data(), nullptr, positions_.data(), slot_counts_.data(), slot_lists_.data(),
                outputs_.data()};
    }

  private:
    std::vector<llama_token> tokens_;
    std::vector<llama_pos> positions_;
    std::vector<llama_seq_id> slots_;
    std::vector<int8_t> outputs_;
    std::vector<int32_t> slot_counts_;
    std::vector<llama_seq_id*> slot_lists_;
};

}  // namespace engine

#include "backlog.h"

#include <algorithm>
#include <utility>

namespace engine {

namespace {

constexpr uint32_t kMostRows = 64;

}  // namespace

bool Backlog::has(int32_t slot) const {
    return std::any_of(rows_.begin(), rows_.end(), [&](const Row& row) { return row.slot == slot; });
}

void Backlog::add(Row row) {
    rows_.push_back(std::move(row));
    if (rows_.size() >= std::min(kMostRows, llama_n_batch(context_.llama.get()))) settle();
}

void Backlog::settle() {
    if (rows_.empty()) return;
    auto rows = std::exchange(rows_, {});
    // llama.cpp batches per-slot state together only in the order of the slots.
    std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) { return a.slot < b.slot; });
    batch_.clear();
    for (const auto& [slot, position, token, bytes] : rows) {
        const llama_embd state{reinterpret_cast<const float*>(bytes.data()), 1, bytes.size() / sizeof(float)};
        const llama_pos on_each_axis[] = {position, position, position, 0};
        if (token == LLAMA_TOKEN_NULL) {
            batch_.add_embd(state, on_each_axis, slot, false);
        } else {
            batch_.set_embd_state(batch_.add(token, position, slot, false), state);
        }
    }
    if (llama_process(context_.llama.get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get()) != 0) {
        throw std::runtime_error("the drafter failed to compute a batch");
    }
}

}  // namespace engine

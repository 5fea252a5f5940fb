#include <algorithm>
#include <cstring>

#include "drafter.h"

namespace engine {

namespace {

llama_state_seq_flags flags_for(bool partial) { return partial ? LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY : 0; }

}  // namespace

// A saved state is this header, then the target's state, the drafter's state and the carried hidden state.
struct Drafter::StateHeader {
    uint64_t target_bytes;
    uint64_t own_bytes;
    uint32_t carried_bytes;
    llama_pos carried_to;

    size_t total() const { return sizeof(StateHeader) + target_bytes + own_bytes + carried_bytes; }
};

void Drafter::copy(int32_t from, int32_t to, llama_pos start, llama_pos end) {
    settle(from);
    settle(to);
    llama_memory_seq_cp(target_.memory(), from, to, start, end);
    // An empty range stands for a checkpoint of the target's recurrent state. The drafter's own may be a window.
    const int32_t window = start >= 0 && start == end ? llama_model_n_swa(own_.model.llama.get()) : 0;
    if (window > 0) {
        start = std::max(0, end - window);
        trim_own(to, start);
    }
    llama_memory_seq_cp(own_.memory(), from, to, start, end);
    common_speculative_set_state(speculative_.get(), to, carried(from));
    carried_to_[to] = end < 0 || end == carried_to_[from] ? carried_to_[from] : -1;
}

void Drafter::trim(int32_t slot, llama_pos start) {
    if (!llama_memory_seq_rm(target_.memory(), slot, start, -1)) {
        throw std::runtime_error("this model's state cannot go back to position " + std::to_string(start));
    }
    if (backlog_) settle(slot);
    if (!lookahead_ || !lookahead_->drop_from(slot, start)) trim_own(slot, start);
}

size_t Drafter::state_size(int32_t slot, bool partial) { return header_of(slot, partial).total(); }

void Drafter::save(int32_t slot, bool partial, uint8_t* out, size_t size) {
    const StateHeader header = header_of(slot, partial);
    const auto write = [&](Context& context, size_t bytes) {
        if (bytes > 0 &&
            llama_state_seq_get_data_ext(context.llama.get(), out, bytes, slot, flags_for(partial)) != bytes) {
            throw std::runtime_error("cannot save the state");
        }
        out += bytes;
    };
    if (size != header.total()) throw std::runtime_error("the state has another size");
    out = std::copy_n(reinterpret_cast<const uint8_t*>(&header), sizeof(header), out);
    write(target_, header.target_bytes);
    write(own_, header.own_bytes);
    std::copy_n(carried(slot).data(), header.carried_bytes, out);
}

void Drafter::load(int32_t slot, bool partial, const uint8_t* state, size_t size) {
    settle(slot);
    StateHeader header{};
    const auto read = [&](Context& context, size_t bytes) {
        if (bytes > 0 &&
            llama_state_seq_set_data_ext(context.llama.get(), state, bytes, slot, flags_for(partial)) != bytes) {
            throw std::runtime_error("cannot load the state");
        }
        state += bytes;
    };
    std::memcpy(&header, state, std::min(size, sizeof(header)));
    if (size != header.total()) throw std::runtime_error("the state is not of this model and drafter");
    state += sizeof(header);
    read(target_, header.target_bytes);
    read(own_, header.own_bytes);
    common_speculative_set_state(speculative_.get(), slot, {state, state + header.carried_bytes});
    carried_to_[slot] = header.carried_to;
}

void Drafter::trim_own(int32_t slot, llama_pos start) {
    if (!llama_memory_seq_rm(own_.memory(), slot, start, -1)) llama_memory_seq_rm(own_.memory(), slot, 0, -1);
}

std::vector<uint8_t> Drafter::carried(int32_t slot) const {
    std::vector<uint8_t> state;
    common_speculative_get_state(speculative_.get(), slot, state);
    return state;
}

Drafter::StateHeader Drafter::header_of(int32_t slot, bool partial) {
    settle(slot);
    const auto size_in = [&](Context& context) {
        return llama_state_seq_get_size_ext(context.llama.get(), slot, flags_for(partial));
    };
    return {size_in(target_), partial && !checkpointed_ ? 0 : size_in(own_),
            static_cast<uint32_t>(carried(slot).size()), carried_to_[slot]};
}

}  // namespace engine

#include "context.h"
#include "core.h"
#include "log.h"
#include "shared/system.h"

using namespace engine;

namespace {

llama_state_seq_flags flags_for(int32_t partial) { return partial ? LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY : 0; }

}  // namespace

int32_t engine_slot_copy(Context* context, int32_t from, int32_t to, int32_t start, int32_t end) {
    return guarded([&] { llama_memory_seq_cp(context->memory(), from, to, start, end); });
}

int32_t engine_slot_foresee(Context* context, int32_t from, int32_t to, int32_t position) {
    using Foresee = void (*)(llama_context*, llama_seq_id, llama_seq_id, llama_pos);
    return guarded([&] {
        static const auto foresee = reinterpret_cast<Foresee>(find_in_llama("engine_foresee_checkpoint"));
        if (foresee == nullptr) throw std::runtime_error("this runtime takes checkpoints only between batches");
        foresee(context->llama.get(), from, to, position);
    });
}

int32_t engine_slot_trim(Context* context, int32_t slot, int32_t start) {
    return guarded([&] {
        if (!llama_memory_seq_rm(context->memory(), slot, start, -1)) {
            throw std::runtime_error("this model's state cannot go back to position " + std::to_string(start));
        }
    });
}

int32_t engine_slot_end(Context* context, int32_t slot) {
    return llama_memory_seq_pos_max(context->memory(), slot) + 1;
}

int64_t engine_state_size(Context* context, int32_t slot, int32_t partial) {
    return llama_state_seq_get_size_ext(context->llama.get(), slot, flags_for(partial));
}

int32_t engine_state_save(Context* context, int32_t slot, int32_t partial, uint8_t* out, int64_t size) {
    return guarded([&] {
        clear_logged_errors();
        const size_t written = llama_state_seq_get_data_ext(context->llama.get(), out, size, slot, flags_for(partial));
        if (written != static_cast<size_t>(size)) throw failure("cannot save the state");
    });
}

int32_t engine_state_load(Context* context, int32_t slot, int32_t partial, const uint8_t* state, int64_t size) {
    return guarded([&] {
        clear_logged_errors();
        const size_t read = llama_state_seq_set_data_ext(context->llama.get(), state, size, slot, flags_for(partial));
        if (read != static_cast<size_t>(size)) throw failure("cannot load the state");
    });
}

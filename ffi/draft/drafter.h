#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backlog.h"
#include "core/context.h"
#include "core/options.h"
#include "follower.h"
#include "lookahead.h"
#include "speculative.h"

namespace engine {

// A second context whose slots mirror the target's. Whatever it gets wrong costs speed alone, so where it cannot
// keep up with a slot it forgets that slot and goes on from there.
class Drafter final : public Follower {
  public:
    struct Tip {
        int32_t slot;
        llama_pos position;
        llama_token token;
        int32_t most;
    };

    Drafter(Context& target, const Model& model, const Options& options);

    Context& context() { return own_; }

    void follow_tokens();
    bool follow_image(const mtmd_helper_embd_batch& rows, llama_pos start, llama_pos end) override;
    void accept(int32_t slot, int32_t accepted, llama_pos end);
    std::vector<llama_tokens> propose(const std::vector<Tip>& tips);
    // Only for a model that drafts from tokens alone. A token that the target lacks is given as -1.
    std::vector<Lookahead::Next> next(std::vector<Lookahead::Start> starts);

    void copy(int32_t from, int32_t to, llama_pos start, llama_pos end);
    // For a checkpoint within the next batch: the slot `to` will get the target's hidden state that an MTP head needs
    // to continue the slot `from` at `position`. Other drafters do not support it.
    void foresee(int32_t from, int32_t to, llama_pos position) { foreseen_[{from, position}] = to; }
    void trim(int32_t slot, llama_pos start);
    size_t state_size(int32_t slot, bool partial);
    void save(int32_t slot, bool partial, uint8_t* out, size_t size);
    void load(int32_t slot, bool partial, const uint8_t* state, size_t size);

  private:
    struct StateHeader;

    void create_context(common_speculative_type type, int32_t most, bool checkpoints);
    void create_backlog(common_speculative_type type);
    void line_up(int32_t slot, llama_pos position);
    void follow_lazily(const llama_batch& computed);
    void follow_later(const llama_batch& computed);
    void carry_to_checkpoints(const llama_batch& computed);
    void settle(int32_t slot);
    void trim_own(int32_t slot, llama_pos start);
    llama_token known(llama_token token) const;
    std::vector<uint8_t> carried(int32_t slot) const;
    StateHeader header_of(int32_t slot, bool partial);

    Context& target_;
    // The calls of `foresee` that no batch has reached yet: `to`, by `from` and `position`.
    std::map<std::pair<int32_t, llama_pos>, int32_t> foreseen_;
    Context own_;
    common_speculative_ptr speculative_;
    common_batch batch_;
    std::optional<Lookahead> lookahead_;
    std::optional<Backlog> backlog_;
    // For DFlash's backlog: a row for each token of the target's latest batch, on the device.
    const ggml_tensor* layer_inputs_ = nullptr;
    // llama.cpp must not be told what was accepted in a slot that it has never drafted for.
    std::vector<bool> has_drafted_;
    // MTP carries the target's latest hidden state from one batch to the next. This is the position that each slot's
    // was meant for.
    std::vector<llama_pos> carried_to_;
    // Whether a checkpoint needs a part from this context too.
    bool checkpointed_ = false;
    bool recurrent_ = false;
};

}  // namespace engine

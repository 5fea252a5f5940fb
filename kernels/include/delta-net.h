// A gated delta-net layer of Qwen3.5, between its products: the convolution, the norms, the gates and the scan. It
// changes each sequence's state in place.
//
// A draft's tokens leave the stored state alone. Their inputs go to a log, and the next batch replays those that were
// accepted. So taking a draft back needs no copy of the state.
#pragma once

#include <vector>

#include "columns.h"

namespace engine {

/** The convolution reads each token and this many before it. */
constexpr uint32_t DELTA_HISTORY = 3;

/** Consecutive tokens of one sequence. `shaders/delta_net.comp` reads it as four words. */
struct DeltaChunk {
    /** A sequence's first chunk has this as its source, and starts from zeros. */
    static constexpr uint16_t NO_STATE = UINT16_MAX;

    /**
     * The histories that it starts from and leaves. State `i` has the histories `2i` and `2i + 1`, which take turns,
     * since several heads read the channels that one of them writes.
     */
    uint16_t source, target;
    uint16_t first_token, tokens;
    /** The entries of the log that come before the tokens. */
    uint16_t first_replayed, replayed;
    /** The last `drafts` of the tokens go to the log. */
    uint16_t first_logged, drafts;
};

struct DeltaBatch {
    std::vector<DeltaChunk> chunks;
    /** The rising indices of the chunks that must wait for all before them. */
    std::vector<uint32_t> barriers;
};

struct DeltaSizes {
    uint16_t head, key_heads, value_heads;
    /** Whether the result is multiplied by its gates' sigmoids, as in Flash-Next, in place of their SiLUs. */
    bool sigmoid_gates = false;

    bool is_supported() const { return (head == 64 || head == 128) && key_heads > 0 && value_heads % key_heads == 0; }

    /** Queries, keys and values, in that order. */
    uint32_t channels() const { return (2 * key_heads + value_heads) * head; }
    uint32_t state_size() const { return uint32_t(value_heads) * head * head; }
    uint32_t history_size() const { return DELTA_HISTORY * channels(); }
    /** An entry of the log is a token's channels, its alphas and its betas. */
    uint32_t entry_size() const { return channels() + 2 * value_heads; }
    /** The log follows the histories. */
    size_t inputs_size(size_t states, size_t entries) const {
        return 2 * states * history_size() + entries * entry_size();
    }
};

/** All are f32 and contiguous. */
struct DeltaOperands {
    /** The layer's products, each with a row for each token. */
    ggml_tensor *channels, *gates, *alphas, *betas;
    /** Its weights. */
    ggml_tensor *taps, *alpha_bias, *decay_rates, *norm;
    /** What it keeps: a row for each state, and the histories with the log. */
    ggml_tensor *states, *inputs;

    static DeltaOperands of(const ggml_tensor* node) {
        const auto& s = node->src;
        return {s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9]};
    }

    OperandList list() const {
        return {channels, gates, alphas, betas, taps, alpha_bias, decay_rates, norm, states, inputs};
    }
};

struct DeltaNet {
    static constexpr uint64_t TAG = 0x74656e61746c6564;
    Columns result;
    /** Read when the graph is computed, so that one graph serves any chunks with the same number of tokens. */
    const DeltaBatch* batch;
    DeltaSizes sizes;
    float epsilon;

    /** A workgroup computes one head, which must hold whole units. */
    bool can_write_result() const {
        const bool whole_units = sizes.head % (32 << int(result.first_order())) == 0;
        return result.copies() <= 1 && result.layout == Layout::UNITS && whole_units;
    }
};

}  // namespace engine

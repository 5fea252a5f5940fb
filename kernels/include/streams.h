// Hyper-connections: a model keeps four residual streams, reads each block's input from them, and joins the block's
// result to them. Flash-Next gates the streams, and DeepSeek V4 mixes them. Each step includes the norm that follows
// it, and can write its result as a product's columns.
#pragma once

#include "columns.h"
#include "step.h"

namespace engine {

constexpr int64_t STREAMS = 4;

struct StreamStep {
    static constexpr uint64_t TAG = 0x736d616572747365;
    /** `shaders/streams.comp` has the same numbers. */
    enum Kind : uint16_t { JOIN_GATED, JOIN_MIXED, READ_GATED, READ_MIXED };

    Columns result;
    Kind kind;
    /** Of `Mixing`. */
    uint16_t iterations;
    float floor;
    float epsilon;

    bool joins() const { return kind == JOIN_GATED || kind == JOIN_MIXED; }
    bool can_write_result() const { return !joins() || result.copies() <= 1; }

    /**
     * Where a second result lies: a join's streams before their norm, or a gated read's strengths. It leaves room for
     * as many copies as the step can write, in any layout.
     */
    size_t second_offset() const {
        size_t copy = 0;
        for (const Layout layout : LAYOUTS)
            copy = std::max(copy, Columns::of(result.width, result.count, layout).copy_size());
        return result.values_size() + (joins() ? 1 : Columns::MAX_COPIES) * copy;
    }
};

/** A step has those that it needs. All are f32 and contiguous. */
struct StreamOperands {
    /** [width, 4, tokens] */
    ggml_tensor* streams;
    /** The block's result that a join adds, or the gates of a gated read. */
    ggml_tensor* other;
    /**
     * A few numbers for each token, from which the streams' weights follow, and for a mixing their scales and bases.
     */
    ggml_tensor *mixes, *scales, *bases;
    ggml_tensor* norm;
    /** [4 * width, 4]. A gated read multiplies the streams by these, to give the strengths of the next join. */
    ggml_tensor* strength_weights = nullptr;

    OperandList list() const { return {streams, other, mixes, scales, bases, norm, strength_weights}; }
};

struct Streams {
    /** [width, 4, tokens], and the same after a norm as [4 * width, tokens]. */
    ggml_tensor *plain, *normed;
};

struct GatedRead {
    /** The block's input, and how strongly its result joins each stream. */
    ggml_tensor *input, *strengths;
};

/**
 * DeepSeek V4's weights for one block. A token has 4 mixes for reading, 4 for the block's result, and a matrix of 16
 * that is made doubly stochastic by Sinkhorn's `iterations`. No weight falls below `floor`.
 */
struct Mixing {
    ggml_tensor *mixes, *scales, *bases;
    uint16_t iterations;
    float floor;

    /** The sigmoids of a token's first four mixes, or of its second four. */
    ggml_tensor* sigmoids(ggml_context* context, int part) const {
        const size_t offset = part * STREAMS * sizeof(float);
        ggml_tensor* own = ggml_view_2d(context, mixes, STREAMS, mixes->ne[1], mixes->nb[1], offset);
        own = ggml_mul(context, own, ggml_view_1d(context, scales, 1, part * sizeof(float)));
        return ggml_sigmoid(context, ggml_add(context, own, ggml_view_1d(context, bases, STREAMS, offset)));
    }
};

/** Builds each step as one custom operation where a kernel takes that, and otherwise from ggml's own. */
class StreamBuilder {
  public:
    explicit StreamBuilder(StepBuilder builder) : builder(std::move(builder)), context(this->builder.context) {}

    /**
     * With `weights`, which are [width, 4], each stream has a norm of its own. Without, a token's streams share one.
     */
    Streams normed(ggml_tensor* streams, ggml_tensor* weights) const {
        if (weights) return {streams, flat(builder.normed(streams, weights))};
        return {streams, ggml_rms_norm(context, flat(streams), builder.epsilon)};
    }

    /** Adds a block's result to each stream, weighted by a sigmoid of that stream's value in `strengths`. */
    Streams join(ggml_tensor* streams, ggml_tensor* block, ggml_tensor* strengths, ggml_tensor* norm) const {
        const StreamOperands operands{streams, block, strengths, nullptr, nullptr, norm};
        if (const auto fused = joined({{}, StreamStep::JOIN_GATED}, operands, norm)) return *fused;
        ggml_tensor* weights = ggml_sigmoid(context, ggml_scale(context, strengths, 1.0f / STREAMS));
        return normed(ggml_dsv4_hc_post(context, block, streams, ggml_scale(context, weights, 2), nullptr), norm);
    }

    Streams join(ggml_tensor* streams, ggml_tensor* block, const Mixing& mixing) const {
        const auto [mixes, scales, bases, iterations, floor] = mixing;
        const StreamOperands operands{streams, block, mixes, scales, bases, nullptr};
        if (const auto fused = joined({{}, StreamStep::JOIN_MIXED, iterations, floor}, operands, bases)) return *fused;
        ggml_tensor* matrix = ggml_dsv4_hc_comb(context, mixes, scales, bases, floor, iterations);
        ggml_tensor* weights = ggml_scale(context, mixing.sigmoids(context, 1), 2);
        return normed(ggml_dsv4_hc_post(context, block, streams, weights, matrix), nullptr);
    }

    /**
     * The mean of the normed streams, each value times the sigmoid of its gate. It runs on the device of `weight`.
     * `strengths` is a product of the normed streams, or null. The kernel computes that too if its weights are f32.
     */
    GatedRead read(const Streams& streams, ggml_tensor* gates, ggml_tensor* strengths,
                   const ggml_tensor* weight) const {
        const int64_t width = streams.plain->ne[0], tokens = gates->ne[1];
        StreamOperands operands{streams.normed, gates, nullptr, nullptr, nullptr, nullptr};
        if (strengths && strengths->op == GGML_OP_MUL_MAT && strengths->src[0]->type == GGML_TYPE_F32 &&
            strengths->src[1] == streams.normed) {
            operands.strength_weights = strengths->src[0];
        }
        if (ggml_tensor* node = take({{}, StreamStep::READ_GATED}, width, tokens, operands, weight)) {
            if (operands.strength_weights)
                strengths = ggml_view_2d(context, node, STREAMS, tokens, STREAMS * sizeof(float), second_bytes(node));
            return {ggml_view_2d(context, node, width, tokens, width * sizeof(float), 0), strengths};
        }
        const auto apart = [&](ggml_tensor* all) { return ggml_reshape_3d(context, all, width, STREAMS, tokens); };
        return {ggml_dsv4_hc_pre_gated(context, apart(streams.normed), apart(gates), 1.0f / STREAMS), strengths};
    }

    /** The norm of the streams' weighted sum. */
    ggml_tensor* read(ggml_tensor* streams, const Mixing& mixing, ggml_tensor* norm) const {
        const int64_t width = streams->ne[0], tokens = streams->ne[2];
        const StreamOperands operands{streams, nullptr, mixing.mixes, mixing.scales, mixing.bases, norm};
        if (ggml_tensor* node = take({{}, StreamStep::READ_MIXED, 0, mixing.floor}, width, tokens, operands, norm)) {
            return ggml_view_2d(context, node, width, tokens, width * sizeof(float), 0);
        }
        ggml_tensor* weights = ggml_scale_bias(context, mixing.sigmoids(context, 0), 1, mixing.floor);
        return builder.normed(ggml_dsv4_hc_pre(context, streams, weights), norm);
    }

    ggml_tensor* flat(ggml_tensor* streams) const {
        return ggml_reshape_2d(context, streams, STREAMS * streams->ne[0], streams->ne[2]);
    }

  private:
    const StepBuilder builder;
    ggml_context* const context;

    static size_t second_bytes(const ggml_tensor* node) {
        return parameters_of<StreamStep>(node)->second_offset() * sizeof(float);
    }

    /** The step's node, or null if no kernel on the device of `weight` takes it. */
    ggml_tensor* take(StreamStep step, int64_t width, int64_t tokens, const StreamOperands& operands,
                      const ggml_tensor* weight) const {
        step.result = Columns::of(width, tokens);
        step.epsilon = builder.epsilon;
        const size_t second = step.joins() ? width * tokens : operands.strength_weights ? STREAMS * tokens : 0;
        const size_t size = second ? step.second_offset() + second : step.result.size();
        ggml_tensor* node = custom_operation(context, step, {int64_t(size), 1, 1}, operands.list());
        return tokens > 0 && builder.takes(node, weight) ? node : nullptr;
    }

    std::optional<Streams> joined(const StreamStep& step, const StreamOperands& operands,
                                  const ggml_tensor* weight) const {
        const int64_t width = operands.streams->ne[0], tokens = operands.streams->ne[2];
        ggml_tensor* node = take(step, STREAMS * width, tokens, operands, weight);
        if (!node) return {};
        const size_t row = width * sizeof(float);
        return Streams{ggml_view_3d(context, node, width, STREAMS, tokens, row, STREAMS * row, second_bytes(node)),
                       ggml_view_2d(context, node, STREAMS * width, tokens, STREAMS * row, 0)};
    }
};

}  // namespace engine

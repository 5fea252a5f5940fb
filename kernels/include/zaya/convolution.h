// Compressed convolutional attention, from a layer's projections to the heads that attend.
#pragma once

#include "step.h"

namespace engine {

struct ConvolutionWeights {
    /** Two convolutions of two taps each, over time: within a channel, then within a head. */
    Linear by_channel, by_head;
    ggml_tensor* key_temperature;
};

/** Each is [channels, tokens], and the tokens are those of one sequence after another. */
struct Projections {
    ggml_tensor *query, *key;
    /** Half of the value heads come from the token itself, and half from the token before it. */
    ggml_tensor *current_value, *delayed_value;
};

struct Heads {
    /** Each is [head size, heads, tokens]. */
    ggml_tensor *query, *key, *value;
    /**
     * [2 + length, channels, sequences]: the queries, keys and delayed values of two earlier tokens and the batch's.
     */
    ggml_tensor* history;
};

struct ZayaConvolution {
    static constexpr uint64_t TAG = 0x766e6f636179617a;
    /** Queries and keys are scaled to a fixed length, so this only keeps a zero vector finite. */
    static constexpr float EPSILON = 1e-14f;
    uint32_t head, query_heads, key_heads;
    /** Tokens of each sequence. */
    uint32_t length;
    uint32_t sequences;

    int64_t tokens() const { return length * sequences; }
    int64_t heads() const { return query_heads + key_heads; }
};

/** From [length + 2, channels, sequences] to [head, query and key heads, tokens]. */
inline ggml_tensor* convolved(ggml_context* context, const ZayaConvolution& sizes, const ConvolutionWeights& weights,
                              ggml_tensor* history) {
    const int64_t head = sizes.head, heads = sizes.heads(), rows = (sizes.length + 1) * sizes.sequences;
    ggml_tensor* x = ggml_ssm_conv(context, history, weights.by_channel.weight);
    x = ggml_reshape_3d(context, ggml_add(context, x, weights.by_channel.bias), head, heads, rows);

    // One product applies both taps to every row. A token then takes the first tap from the row before its own.
    x = ggml_repeat_4d(context, ggml_permute(context, x, 0, 2, 1, 3), head, rows, heads, 2);
    x = ggml_mul_mat(context, weights.by_head.weight, x);
    const auto tap = [&](int index) {
        const size_t row = x->nb[1], sequence = (sizes.length + 1) * row, offset = index * (x->nb[3] + row);
        return ggml_view_4d(context, x, head, heads, sizes.length, sizes.sequences, x->nb[2], row, sequence, offset);
    };
    ggml_tensor* sum = ggml_reshape_2d(context, ggml_add(context, tap(0), tap(1)), head * heads, sizes.tokens());
    return ggml_reshape_3d(context, ggml_add(context, sum, weights.by_head.bias), head, heads, sizes.tokens());
}

/** For a query head, its mean with its key head. For a key head, the mean of those over its query heads. */
inline ggml_tensor* query_key_means(ggml_context* context, const ZayaConvolution& sizes, const Projections& of) {
    const int64_t head = sizes.head, tokens = sizes.tokens(), group = sizes.query_heads / sizes.key_heads;
    ggml_tensor* query = ggml_reshape_4d(context, of.query, head, group, sizes.key_heads, tokens);
    ggml_tensor* key = ggml_reshape_4d(context, of.key, head, 1, sizes.key_heads, tokens);
    ggml_tensor* for_queries = ggml_scale(context, ggml_add(context, query, key), 0.5f);
    ggml_tensor* for_keys = ggml_pool_2d(context, for_queries, GGML_OP_POOL_AVG, 1, group, 1, group, 0, 0);
    return ggml_concat(context, ggml_reshape_3d(context, for_queries, head, sizes.query_heads, tokens),
                       ggml_reshape_3d(context, for_keys, head, sizes.key_heads, tokens), 1);
}

inline Heads plain_heads(ggml_context* context, const ZayaConvolution& sizes, const ConvolutionWeights& weights,
                         const Projections& of, ggml_tensor* earlier) {
    const int64_t head = sizes.head, channels = head * sizes.heads(), half = of.delayed_value->ne[0];
    ggml_tensor* own = ggml_concat(context, ggml_concat(context, of.query, of.key, 0), of.delayed_value, 0);
    own = ggml_reshape_3d(context, own, own->ne[0], sizes.length, sizes.sequences);
    ggml_tensor* history = ggml_concat(context, earlier, ggml_transpose(context, own), 0);
    const auto part = [&](int64_t first_token, int64_t tokens, int64_t first_channel, int64_t count) {
        const size_t offset = first_token * history->nb[0] + first_channel * history->nb[1];
        return ggml_view_3d(context, history, tokens, count, sizes.sequences, history->nb[1], history->nb[2], offset);
    };
    ggml_tensor* current = ggml_reshape_3d(context, of.current_value, half, sizes.length, sizes.sequences);
    ggml_tensor* value =
        ggml_concat(context, current, ggml_transpose(context, part(1, sizes.length, channels, half)), 0);

    ggml_tensor* x = convolved(context, sizes, weights, part(0, history->ne[0], 0, channels));
    x = ggml_rms_norm(context, ggml_add(context, x, query_key_means(context, sizes, of)), ZayaConvolution::EPSILON);
    const auto heads = [&](int64_t first, int64_t count) {
        return ggml_view_3d(context, x, head, count, sizes.tokens(), x->nb[1], x->nb[2], first * x->nb[1]);
    };
    ggml_tensor* temperature = ggml_reshape_2d(context, weights.key_temperature, 1, sizes.key_heads);
    return {heads(0, sizes.query_heads), ggml_mul(context, heads(sizes.query_heads, sizes.key_heads), temperature),
            ggml_reshape_3d(context, value, head, sizes.key_heads, sizes.tokens()), history};
}

/** `earlier` is [2, channels, sequences]: the end of the last batch's history. */
inline Heads attending_heads(const StepBuilder& builder, const ConvolutionWeights& weights, const Projections& of,
                             ggml_tensor* earlier) {
    ggml_context* context = builder.context;
    const int64_t head = weights.by_head.weight->ne[0], tokens = of.query->ne[1];
    const int64_t channels = earlier->ne[1], sequences = earlier->ne[2], length = tokens / sequences;
    const ZayaConvolution sizes{uint32_t(head), uint32_t(of.query->ne[0] / head), uint32_t(of.key->ne[0] / head),
                                uint32_t(length), uint32_t(sequences)};
    ggml_tensor* node = custom_operation(
        context, sizes, shape_of_results(4, (2 + length) * channels * sequences),
        {of.query, of.key, of.current_value, of.delayed_value, earlier, weights.by_channel.weight,
         weights.by_channel.bias, weights.by_head.weight, weights.by_head.bias, weights.key_temperature});
    if (!builder.takes(node, weights.by_head.weight)) return plain_heads(context, sizes, weights, of, earlier);
    const auto heads = [&](int index, int64_t count) { return result_of(context, node, index, {head, count, tokens}); };
    return {heads(0, sizes.query_heads), heads(1, sizes.key_heads), heads(2, sizes.key_heads),
            result_of(context, node, 3, {2 + length, channels, sequences})};
}

}  // namespace engine

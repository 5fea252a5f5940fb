#include "delta-layer.h"

#include "exports.h"

namespace engine {
namespace {

constexpr float EPSILON = 1e-6f;

// The products of one step, each [width, tokens, sequences].
struct Step {
    ggml_tensor *channels, *alphas, *betas;
};

struct Layer {
    Operands& operands;
    DeltaSizes sizes;
    int64_t sequences, tokens, drafts, accepted, checkpoint;
    // The weights and what the layer keeps. The sequences start from the first states, and leave those as they are.
    DeltaOperands kept{};

    ggml_context* context() const { return operands.context(); }

    void make_operands() {
        const int64_t heads = sizes.value_heads;
        kept.taps = operands.random(GGML_TYPE_F32, {DELTA_HISTORY + 1, sizes.channels(), 1}, 1);
        kept.alpha_bias = operands.random(GGML_TYPE_F32, {heads, 1, 1}, 1);
        // As in trained models, some heads forget within a few tokens.
        const auto decay_rate = [](int64_t head, int64_t) { return head % 3 == 1 ? -4.0f : -0.02f * (1 + head % 7); };
        kept.decay_rates = operands.computed(GGML_TYPE_F32, {heads, 1, 1}, decay_rate);
        kept.norm = operands.random(GGML_TYPE_F32, {sizes.head, 1, 1}, 2);
        ggml_tensor* states = operands.random(GGML_TYPE_F32, {sizes.head, sizes.head * heads, 2 * sequences}, 0.3f);
        kept.states = ggml_reshape_2d(context(), states, sizes.state_size(), 2 * sequences);
        kept.inputs =
            operands.random(GGML_TYPE_F32, {int64_t(sizes.inputs_size(2 * sequences, sequences * drafts)), 1, 1}, 1);
    }

    Step new_step() const {
        const auto rows = [&](int64_t width, float limit) { return operands.input({width, tokens, sequences}, limit); };
        return {rows(sizes.channels(), 1), rows(sizes.value_heads, 2), rows(sizes.value_heads, 2)};
    }

    // Cuts each sequence's chunk in two after `checkpoint` tokens, as a checkpoint within a batch does. The second
    // chunk waits for the first, and starts from the state that it wrote.
    void divide_chunks(DeltaBatch& batch) const {
        batch.barriers.push_back(sequences);
        for (int64_t i = 0; i < sequences; ++i) {
            DeltaChunk &first = batch.chunks[i], rest = first;
            rest.source = first.target ^= 1;
            rest.first_token += checkpoint;
            rest.tokens -= checkpoint;
            first.tokens = checkpoint;
            first.drafts = 0;
            batch.chunks.push_back(rest);
        }
    }

    ggml_tensor* fused(const Step& step, ggml_tensor* gates, bool is_second) const {
        DeltaBatch& batch = operands.delta_batches.emplace_back();
        for (int64_t i = 0; i < sequences; ++i) {
            const uint16_t own = 2 * (sequences + i), first = i * tokens, count = tokens, log = i * drafts;
            batch.chunks.push_back(is_second
                                       ? DeltaChunk{own, uint16_t(own + 1), first, count, log, uint16_t(accepted), 0, 0}
                                       : DeltaChunk{uint16_t(2 * i), own, first, count, 0, 0, log, uint16_t(drafts)});
        }
        if (!is_second && checkpoint > 0) divide_chunks(batch);
        DeltaOperands all = kept;
        std::tie(all.channels, all.alphas, all.betas, all.gates) =
            std::tuple(step.channels, step.alphas, step.betas, gates);
        return delta_net(context(), all, sizes, batch, EPSILON);
    }

    // The accepted tokens of `first`, followed by the tokens of `second`.
    Step joined(const Step& first, const Step& second) const {
        const auto join = [&](ggml_tensor* a, ggml_tensor* b) {
            return ggml_concat(
                context(),
                ggml_view_3d(context(), a, a->ne[0], tokens - drafts + accepted, sequences, a->nb[1], a->nb[2], 0), b,
                1);
        };
        return {join(first.channels, second.channels), join(first.alphas, second.alphas),
                join(first.betas, second.betas)};
    }

    // As llama.cpp's Qwen3.5 builds it. The result is that of each sequence's last `tokens`.
    ggml_tensor* unfused(const Step& step, ggml_tensor* gates) const {
        ggml_context* c = context();
        const int64_t head = sizes.head, heads = sizes.value_heads, length = step.channels->ne[1];
        const size_t head_bytes = head * sizeof(float);
        ggml_tensor* history = ggml_view_3d(c, kept.inputs, DELTA_HISTORY, sizes.channels(), sequences,
                                            DELTA_HISTORY * sizeof(float), 2 * sizes.history_size() * sizeof(float), 0);
        ggml_tensor* all =
            ggml_silu(c, ggml_ssm_conv(c, ggml_concat(c, history, ggml_transpose(c, step.channels), 0), kept.taps));
        const auto part = [&](int64_t first, int64_t count) {
            return ggml_view_4d(c, all, head, count, length, sequences, head_bytes, all->nb[1], all->nb[2],
                                first * head_bytes);
        };
        const auto unit = [&](ggml_tensor* x) {
            return ggml_scale(c, ggml_rms_norm(c, x, EPSILON / head), 1 / std::sqrt(float(head)));
        };
        const auto by_head = [&](ggml_tensor* x) { return ggml_reshape_4d(c, x, 1, heads, length, sequences); };
        ggml_tensor* decays =
            ggml_mul(c, ggml_softplus(c, ggml_add(c, step.alphas, kept.alpha_bias)), kept.decay_rates);
        // llama.cpp copies the states out of its memory, and back again.
        const auto states_from = [&](int64_t first) {
            return ggml_view_2d(c, kept.states, sizes.state_size(), sequences, kept.states->nb[1],
                                first * kept.states->nb[1]);
        };
        ggml_tensor* states = ggml_cont_4d(c, states_from(0), head, head, heads, sequences);
        ggml_tensor* scanned = ggml_gated_delta_net(
            c, unit(part(0, sizes.key_heads)), unit(part(sizes.key_heads, sizes.key_heads)),
            part(2 * sizes.key_heads, heads), by_head(decays), by_head(ggml_sigmoid(c, step.betas)), states, 1);
        const size_t token_bytes = heads * head_bytes;
        ggml_tensor* last = ggml_view_4d(c, scanned, head, heads, tokens, sequences, head_bytes, token_bytes,
                                         length * token_bytes, (length - tokens) * token_bytes);
        operands.effects.push_back(
            ggml_cpy(c, ggml_view_1d(c, scanned, ggml_nelements(states), sequences * length * token_bytes),
                     states_from(sequences)));
        ggml_tensor* normed = ggml_mul(c, ggml_rms_norm(c, last, EPSILON), kept.norm);
        return ggml_reshape(
            c, ggml_mul(c, normed, (sizes.sigmoid_gates ? ggml_sigmoid : ggml_silu)(c, ggml_reshape(c, gates, normed))),
            gates);
    }
};

}  // namespace

ggml_tensor* delta_layer(Operands& operands, const Json& operation, bool fused) {
    const DeltaSizes sizes{operation.at("headSize"), operation.at("keyHeads"), operation.at("valueHeads"),
                           operation.value("sigmoidGates", false)};
    Layer layer{operands,
                sizes,
                operation.at("sequences"),
                operation.at("tokens"),
                operation.value("drafts", 0),
                operation.value("accepted", 0),
                operation.value("checkpoint", 0)};
    layer.make_operands();
    const int64_t inner = sizes.value_heads * sizes.head;
    ggml_tensor* gates = operands.input({inner, layer.tokens * layer.sequences, 1}, 2);
    const Step first = layer.new_step();
    ggml_tensor* result = fused ? layer.fused(first, gates, false) : layer.unfused(first, gates);
    if (layer.drafts > 0) {
        // The first step's result is the second's gates, so that the last result depends on both.
        const Step second = layer.new_step();
        result = fused ? layer.fused(second, result, true) : layer.unfused(layer.joined(first, second), result);
    }
    if (!operation.contains("outputType")) return result;
    return ggml_mul_mat(operands.context(),
                        operands.random(type_named(operation.at("outputType")), {inner, 64, 1}, 0.1f), result);
}

}  // namespace engine

// Sparse attention on the CPU. Threads take whole tokens, or some of a token's heads, so their number changes no sum.
#include <cmath>
#include <numeric>

#include "exports.h"
#include "portable.h"
#include "vectors.h"

namespace engine {
namespace {

/** Rows of a cache as floats, and the two products with them. A row's length is a multiple of 16. */
template <int LANES>
struct Rows {
    using Floats = typename Vector<float, LANES>::Type;
    using Words = typename Vector<uint32_t, LANES>::Type;
    using Halves = typename Vector<uint16_t, LANES>::Type;

    static Floats& at(float* first) { return *reinterpret_cast<Floats*>(first); }
    static const Floats& at(const float* first) { return *reinterpret_cast<const Floats*>(first); }

    static void load(const ggml_tensor* cache, size_t offset, float* to) {
        const char* from = static_cast<const char*>(cache->data) + offset;
        if (cache->type == GGML_TYPE_F32) {
            std::memcpy(to, from, cache->ne[0] * sizeof(float));
        } else if (cache->type != GGML_TYPE_F16) {
            ggml_get_type_traits(cache->type)->to_float(from, to, cache->ne[0]);
        } else {
            // Once an f16's bits are in an f32's places, only the exponent's bias differs. ggml's function has no
            // vectors.
            for (int64_t i = 0; i < cache->ne[0]; i += LANES) {
                const Words bits = __builtin_convertvector(*reinterpret_cast<const Halves*>(from + 2 * i), Words);
                at(to + i) = Floats((bits & 0x7fff) << 13 | (bits & 0x8000) << 16) * 0x1p112f;
            }
        }
    }

    /** The products of `one` with four rows of `size` that lie side by side. */
    static void dot_four(const float* one, const float* four, int64_t size, float* results) {
        Floats sums[4]{};
        for (int64_t i = 0; i < size; i += LANES) {
            for (int r = 0; r < 4; ++r) sums[r] += at(one + i) * at(four + r * size + i);
        }
        for (int r = 0; r < 4; ++r) results[r] = sum_of<LANES>(sums[r]);
    }

    /** Multiplies `sums` by `kept`, and adds four rows times their weights. */
    static void add_four(float* sums, float kept, const float* four, int64_t size, const float* weights) {
        for (int64_t i = 0; i < size; i += LANES) {
            Floats sum = kept * at(sums + i);
            for (int r = 0; r < 4; ++r) sum += weights[r] * at(four + r * size + i);
            at(sums + i) = sum;
        }
    }
};

template <class Value>
Value* data_of(const ggml_tensor* tensor, size_t bytes = 0) {
    return reinterpret_cast<Value*>(static_cast<char*>(tensor->data) + bytes);
}

template <int LANES>
struct Chooser {
    static std::vector<float> scores_of(const ChoiceOperands& operands, uint32_t token, const Sight& sight) {
        const auto [table, queries, keys, weights] = operands;
        const int64_t size = keys->ne[0], heads = queries->ne[1];
        std::vector<float> scores(GGML_PAD(sight.blocks, 4)), four(4 * size);
        for (int32_t first = 0; first < sight.blocks; first += 4) {
            for (int32_t i = 0; i < std::min(4, sight.blocks - first); ++i) {
                Rows<LANES>::load(keys, data_of<int32_t>(table)[sight.keys + first + i] * keys->nb[1], &four[i * size]);
            }
            for (int64_t row = token * heads; row < (token + 1) * heads; ++row) {
                float products[4];
                Rows<LANES>::dot_four(data_of<float>(queries) + row * size, four.data(), size, products);
                const float weight = weights ? data_of<float>(weights)[row] : 1;
                for (int i = 0; i < 4; ++i) scores[first + i] += weight * std::max(0.0f, products[i]);
            }
        }
        // A NaN would break the order that choosing relies on.
        for (float& score : scores) score = std::isnan(score) ? -INFINITY : score;
        return scores;
    }

    static void compute(ggml_tensor* node, int thread, int threads) {
        const Choice choice = *parameters_of<Choice>(node);
        const ChoiceOperands operands = ChoiceOperands::of(node);
        const int32_t* table = data_of<int32_t>(operands.table);
        for (uint32_t token = thread; token < choice.tokens; token += threads) {
            const Sight& sight = data_of<Sight>(operands.table)[token];
            std::vector<int32_t> blocks(sight.blocks);
            std::iota(blocks.begin(), blocks.end(), 0);
            if (blocks.size() > choice.budget) {
                const std::vector<float> scores = scores_of(operands, token, sight);
                std::nth_element(
                    blocks.begin(), blocks.begin() + choice.budget, blocks.end(),
                    [&](int32_t a, int32_t b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
                blocks.resize(choice.budget);
                std::sort(blocks.begin(), blocks.end());
            }
            int32_t* list = data_of<int32_t>(node) + size_t(token) * choice.width();
            for (const int32_t block : blocks)
                list = std::copy_n(table + sight.members + block * choice.block, choice.block, list);
            std::copy_n(table + sight.recent, sight.recent_count, list);
        }
    }
};

template <int LANES>
struct ListReader {
    /** Some heads of one token that share a KV head, which read the `count` cells of `list`. */
    struct Task {
        uint32_t token, first_head, heads;
        const int32_t* list;
        uint32_t count;
    };

    static void attend(ggml_tensor* node, const Task& task) {
        const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *sinks = node->src[3];
        const int64_t key_size = k->ne[0], value_size = v->ne[0], kv_head = task.first_head / (q->ne[1] / k->ne[1]);
        const float scale = as_paged_attention(node).scale;
        float* sums = data_of<float>(node, task.token * node->nb[2] + task.first_head * node->nb[1]);
        std::fill_n(sums, task.heads * value_size, 0.0f);
        std::vector<float> keys(4 * key_size), values(k == v ? 0 : 4 * value_size);
        // For each head, the highest score so far and the sum of the weights, which are relative to that.
        std::vector<float> peaks(task.heads, -1e30f), totals(task.heads, sinks ? 1 : 0);
        if (sinks) std::copy_n(data_of<float>(sinks) + task.first_head, task.heads, peaks.begin());

        for (uint32_t first = 0; first < task.count; first += 4) {
            const uint32_t cells = std::min(4u, task.count - first);
            for (uint32_t i = 0; i < cells; ++i) {
                const size_t cell = task.list[first + i];
                Rows<LANES>::load(k, cell * k->nb[2] + kv_head * k->nb[1], &keys[i * key_size]);
                if (k != v) Rows<LANES>::load(v, cell * v->nb[2] + kv_head * v->nb[1], &values[i * value_size]);
            }
            for (uint32_t head = 0; head < task.heads; ++head) {
                float scores[4], weights[4]{}, peak = peaks[head];
                const float* query = data_of<float>(q, task.token * q->nb[2] + (task.first_head + head) * q->nb[1]);
                Rows<LANES>::dot_four(query, keys.data(), key_size, scores);
                for (uint32_t i = 0; i < cells; ++i) peak = std::max(peak, scale * scores[i]);
                for (uint32_t i = 0; i < cells; ++i) weights[i] = std::exp(scale * scores[i] - peak);
                const float kept = peak == peaks[head] ? 1 : std::exp(peaks[head] - peak);
                Rows<LANES>::add_four(sums + head * value_size, kept, (k == v ? keys : values).data(), value_size,
                                      weights);
                totals[head] = kept * totals[head] + (weights[0] + weights[1]) + (weights[2] + weights[3]);
                peaks[head] = peak;
            }
        }
        for (uint32_t head = 0; head < task.heads; ++head) {
            for (int64_t i = 0; i < value_size; ++i) sums[head * value_size + i] /= totals[head];
        }
    }

    static void compute(ggml_tensor* node, int thread, int threads) {
        const BatchLayout& layout = *as_paged_attention(node).layout;
        const uint32_t all_heads = node->ne[1];
        // Heads that go together share each load of a cell, so they part only to give every thread work.
        uint32_t heads = all_heads / node->src[1]->ne[1];
        while (heads % 2 == 0 && node->ne[2] * all_heads / heads < threads) heads /= 2;
        int turn = 0;
        for (const Chunk& chunk : layout.chunks) {
            const int32_t* list = data_of<int32_t>(lists_of(node)) + chunk.extents[0].cell;
            for (uint32_t token = chunk.first_token; token < chunk.first_token + chunk.tokens; ++token) {
                const Window window = layout.windows[token];
                for (uint32_t first = 0; first < all_heads; first += heads) {
                    if (turn++ % threads == thread)
                        attend(node, {token, first, heads, list + window.begin, window.end - window.begin});
                }
            }
        }
    }
};

}  // namespace

ggml_custom_op_t cpu_chooser() { return Variants<Chooser>::widest(); }
ggml_custom_op_t cpu_list_reader() { return Variants<ListReader>::widest(); }

ggml_tensor* choose_cells(ggml_context* context, const Choice& choice, const ChoiceOperands& operands) {
    return custom_operation(context, choice, {int64_t(choice.size()), 1, 1}, operands.list(), cpu_chooser());
}

ggml_tensor* listed_attention(ggml_context* context, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v, ggml_tensor* sinks,
                              const PagedAttention& attention, ggml_tensor* lists) {
    return paged_attention(context, q, k, v, sinks, attention, lists, cpu_list_reader());
}

}  // namespace engine

// The delta net on the CPU. A thread takes whole value heads, and each head's chunks in their order.
#include <cmath>

#include "exports.h"
#include "portable.h"
#include "vectors.h"

namespace engine {
namespace {

constexpr uint32_t MAX_HEAD = 128;

/** So many tokens pass through a few rows of the state while those are in the nearest cache. */
constexpr uint32_t TILE = 16, BLOCK_ROWS = 16;

const float* floats_of(const ggml_tensor* tensor) { return static_cast<const float*>(tensor->data); }

/** One chunk of one value head, computed with vectors of `LANES` floats. */
template <int LANES>
class HeadScan {
  public:
    HeadScan(ggml_tensor* node, const DeltaNet& layer, const DeltaChunk& chunk, uint32_t head)
        : operands(DeltaOperands::of(node)),
          sizes(layer.sizes),
          epsilon(layer.epsilon),
          chunk(chunk),
          head(head),
          result(static_cast<float*>(node->data)),
          kept(static_cast<float*>(operands.inputs->data)) {}

    /** `spare` has room for the head's state, which a draft must change only there. */
    void run(float* spare) {
        const size_t state_size = sizes.head * sizes.head;
        float* state = state_of(chunk.target);
        if (chunk.source == DeltaChunk::NO_STATE) {
            std::fill_n(state, state_size, 0.0f);
        } else if (state_of(chunk.source) != state) {
            std::copy_n(state_of(chunk.source), state_size, state);
        }
        load_convolution();
        const uint32_t steps = chunk.replayed + chunk.tokens, certain = steps - chunk.drafts;
        scan(state, 0, certain);
        store_history();
        if (chunk.drafts == 0) return;
        std::copy_n(state, state_size, spare);
        scan(spare, certain, steps);
        for (uint32_t draft = 0; draft < chunk.drafts; ++draft) log(certain + draft, chunk.first_logged + draft);
    }

  private:
    using Floats = typename Vector<float, LANES>::Type;
    using Integers = typename Vector<int32_t, LANES>::Type;
    enum Part { QUERY, KEY, VALUE, PARTS };

    /** A replayed token or a new one, as the layer's products gave it. */
    struct Step {
        const float *channels, *alphas, *betas;
    };

    struct Prepared {
        alignas(64) float parts[PARTS][MAX_HEAD];
        alignas(64) float scanned[MAX_HEAD];
        float decay, beta;
    };

    const DeltaOperands operands;
    const DeltaSizes sizes;
    const float epsilon;
    const DeltaChunk chunk;
    const uint32_t head;
    float* const result;
    float* const kept;
    alignas(64) float taps[PARTS][DELTA_HISTORY + 1][MAX_HEAD];
    alignas(64) float history[PARTS][DELTA_HISTORY][MAX_HEAD];

    static Floats& at(float* first) { return *reinterpret_cast<Floats*>(first); }
    static const Floats& at(const float* first) { return *reinterpret_cast<const Floats*>(first); }

    /** Multiplies `product` by the sigmoid of `x`. The exponential is a power of two times a short series. */
    static void apply_sigmoid(const Floats& x, Floats& product) {
        constexpr float LIMIT = 120, ROUNDER = 0x1.8p23f;
        Floats power = x * -1.44269504f;
        power = power > LIMIT ? Floats{} + LIMIT : power < -LIMIT ? Floats{} - LIMIT : power;
        const Floats whole = (power + ROUNDER) - ROUNDER, rest = (power - whole) * 0.69314718f;
        Floats series = Floats{} + 1;
        for (int term = 7; term > 0; --term) series = 1 + series * rest * (1.0f / term);
        product /= 1 + series * Floats((__builtin_convertvector(whole, Integers) + 127) << 23);
    }

    float sum_of_squares(const float* values) const {
        Floats sums{};
        for (uint32_t i = 0; i < sizes.head; i += LANES) sums += at(values + i) * at(values + i);
        return sum_of<LANES>(sums);
    }

    float* state_of(uint32_t history) const {
        return static_cast<float*>(operands.states->data) + size_t(history / 2) * sizes.state_size() +
               head * sizes.head * sizes.head;
    }

    float* entry_at(uint32_t entry) const { return kept + sizes.inputs_size(operands.states->ne[1], entry); }

    uint32_t first_channel(int part) const {
        return (part * sizes.key_heads + (part == VALUE ? head : head % sizes.key_heads)) * sizes.head;
    }

    /** Of the heads that share a key head, the first logs its channels. */
    int first_own_part() const { return head < sizes.key_heads ? QUERY : VALUE; }

    Step step_at(uint32_t step) const {
        if (step < chunk.replayed) {
            const float* entry = entry_at(chunk.first_replayed + step);
            return {entry, entry + sizes.channels(), entry + sizes.channels() + sizes.value_heads};
        }
        const size_t token = chunk.first_token + step - chunk.replayed;
        return {floats_of(operands.channels) + token * sizes.channels(),
                floats_of(operands.alphas) + token * sizes.value_heads,
                floats_of(operands.betas) + token * sizes.value_heads};
    }

    void load_convolution() {
        const bool is_new = chunk.source == DeltaChunk::NO_STATE;
        const float* earlier = kept + (is_new ? 0 : size_t(chunk.source) * sizes.history_size());
        for (int part = 0; part < PARTS; ++part) {
            for (uint32_t i = 0, channel = first_channel(part); i < sizes.head; ++i, ++channel) {
                for (uint32_t tap = 0; tap <= DELTA_HISTORY; ++tap)
                    taps[part][tap][i] = floats_of(operands.taps)[(DELTA_HISTORY + 1) * channel + tap];
                for (uint32_t tap = 0; tap < DELTA_HISTORY; ++tap)
                    history[part][tap][i] = is_new ? 0 : earlier[DELTA_HISTORY * channel + tap];
            }
        }
    }

    /**
     * Heads that share a key head all write its channels, with the same values. After a checkpoint the next chunk reads
     * them, and no thread waits for another.
     */
    void store_history() const {
        for (int part = 0; part < PARTS; ++part) {
            float* to = kept + size_t(chunk.target) * sizes.history_size() + DELTA_HISTORY * first_channel(part);
            for (uint32_t i = 0; i < sizes.head; ++i) {
                for (uint32_t tap = 0; tap < DELTA_HISTORY; ++tap) *to++ = history[part][tap][i];
            }
        }
    }

    void log(uint32_t step, uint32_t entry) const {
        const Step from = step_at(step);
        float* to = entry_at(entry);
        for (int part = first_own_part(); part < PARTS; ++part)
            std::copy_n(from.channels + first_channel(part), sizes.head, to + first_channel(part));
        to[sizes.channels() + head] = from.alphas[head];
        to[sizes.channels() + sizes.value_heads + head] = from.betas[head];
    }

    void prepare(const Step& step, Prepared& token) {
        for (int part = 0; part < PARTS; ++part) {
            float* values = token.parts[part];
            for (uint32_t i = 0; i < sizes.head; i += LANES) {
                const Floats newest = at(step.channels + first_channel(part) + i);
                Floats sum = newest * at(taps[part][DELTA_HISTORY] + i);
                for (uint32_t tap = 0; tap < DELTA_HISTORY; ++tap) {
                    sum += at(history[part][tap] + i) * at(taps[part][tap] + i);
                    at(history[part][tap] + i) = tap + 1 < DELTA_HISTORY ? at(history[part][tap + 1] + i) : newest;
                }
                apply_sigmoid(sum, sum);
                at(values + i) = sum;
            }
            if (part == VALUE) continue;
            const float factor = 1 / std::sqrt(sum_of_squares(values) + epsilon);
            for (uint32_t i = 0; i < sizes.head; i += LANES) at(values + i) *= factor;
        }
        const float biased = step.alphas[head] + floats_of(operands.alpha_bias)[head];
        const float softplus = biased > 20 ? biased : std::log1p(std::exp(biased));
        token.decay = std::exp(softplus * floats_of(operands.decay_rates)[head]);
        token.beta = 1 / (1 + std::exp(-step.betas[head]));
    }

    /** Four rows at once share each load of the key and the query, and hide the latency of each other's sums. */
    void update_four_rows(float* state, uint32_t first_row, Prepared& token) const {
        const uint32_t size = sizes.head;
        const float *key = token.parts[KEY], *query = token.parts[QUERY], decay = token.decay;
        float* rows = state + first_row * size;
        Floats recalled[4]{}, sums[4]{};
        float changes[4];
        for (uint32_t i = 0; i < size; i += LANES) {
            for (int r = 0; r < 4; ++r) recalled[r] += at(rows + r * size + i) * at(key + i);
        }
        for (int r = 0; r < 4; ++r)
            changes[r] = (token.parts[VALUE][first_row + r] - decay * sum_of<LANES>(recalled[r])) * token.beta;
        for (uint32_t i = 0; i < size; i += LANES) {
            const Floats keys = at(key + i), queries = at(query + i);
            for (int r = 0; r < 4; ++r) {
                const Floats updated = decay * at(rows + r * size + i) + changes[r] * keys;
                at(rows + r * size + i) = updated;
                sums[r] += updated * queries;
            }
        }
        for (int r = 0; r < 4; ++r) token.scanned[first_row + r] = sum_of<LANES>(sums[r]);
    }

    void store_result(uint32_t step, const Prepared& token) const {
        const size_t start =
            (size_t(chunk.first_token + step - chunk.replayed) * sizes.value_heads + head) * sizes.head;
        // The queries' scale, one over the root of their size, is applied here.
        const float size = sizes.head;
        const float factor = 1 / std::sqrt(sum_of_squares(token.scanned) / size + size * epsilon);
        for (uint32_t i = 0; i < sizes.head; i += LANES) {
            const Floats& raw = at(floats_of(operands.gates) + start + i);
            Floats gates = sizes.sigmoid_gates ? Floats{} + 1 : raw;
            apply_sigmoid(raw, gates);
            at(result + start + i) = factor * at(token.scanned + i) * at(floats_of(operands.norm) + i) * gates;
        }
    }

    void scan(float* state, uint32_t first, uint32_t end) {
        Prepared tile[TILE];
        for (; first < end; first += TILE) {
            const uint32_t count = std::min(TILE, end - first);
            for (uint32_t i = 0; i < count; ++i) prepare(step_at(first + i), tile[i]);
            for (uint32_t block = 0; block < sizes.head; block += BLOCK_ROWS) {
                for (uint32_t i = 0; i < count; ++i) {
                    for (uint32_t row = block; row < block + BLOCK_ROWS; row += 4)
                        update_four_rows(state, row, tile[i]);
                }
            }
            for (uint32_t i = 0; i < count; ++i) {
                if (first + i >= chunk.replayed) store_result(first + i, tile[i]);
            }
        }
    }
};

template <int LANES>
struct Scan {
    static void compute(ggml_tensor* node, int thread, int threads) {
        const DeltaNet layer = *parameters_of<DeltaNet>(node);
        alignas(64) float spare[MAX_HEAD * MAX_HEAD];
        for (uint32_t head = thread; head < layer.sizes.value_heads; head += threads) {
            for (const DeltaChunk& chunk : layer.batch->chunks) HeadScan<LANES>(node, layer, chunk, head).run(spare);
        }
    }
};

}  // namespace

ggml_custom_op_t cpu_scan() { return Variants<Scan>::widest(); }

ggml_tensor* delta_net(ggml_context* context, const DeltaOperands& operands, const DeltaSizes& sizes,
                       const DeltaBatch& batch, float epsilon) {
    GGML_ASSERT(sizes.is_supported());
    const Columns result = Columns::of(operands.gates->ne[0], operands.gates->ne[1]);
    return custom_operation(context, DeltaNet{result, &batch, sizes, epsilon}, {result.width, result.count, 1},
                            operands.list(), cpu_scan());
}

}  // namespace engine

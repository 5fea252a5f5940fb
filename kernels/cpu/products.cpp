#include "products.h"

#include <algorithm>
#include <numeric>

#include "dot-products.h"
#include "work.h"

namespace engine {
namespace {

/** A decoded tile serves this many tokens, whose inputs then stay in the second-level cache for the next panel. */
constexpr int TOKENS_A_PASS = 36;

/** A task's weights stay in that cache too, and a thread that is slow holds up the others for one task at most. */
constexpr size_t TASK_BYTES = 384 * 1024;
constexpr int LEAST_TASKS_A_THREAD = 4;

/** Calls `use` with the format of these weights, if it is one of ours. */
template <class Use>
bool with_format(const ggml_tensor* weights, const Use& use) {
    const bool repacked = weights->buffer && weights->buffer->buft == ggml_backend_cpu_repack_buffer_type();
    if (repacked && weights->type == GGML_TYPE_Q4_0) return use(RepackedQ4_0{}), true;
    if (repacked && weights->type == GGML_TYPE_Q4_K) return use(RepackedQ4_K{}), true;
    if (!repacked && weights->type == GGML_TYPE_Q8_0) return use(PlainQ8_0{}), true;
    if (!repacked && weights->type == GGML_TYPE_Q6_K) return use(PlainQ6_K{}), true;
    return false;
}

/** Which row of the inputs makes which row of the result, in the order of the experts. A dense matrix is one expert. */
struct Assignments {
    /** Where each expert's entries start, and then where the last one's end. */
    int32_t* starts;
    int32_t* inputs;
    int32_t* results;

    static size_t size(const ggml_tensor* node) {
        return GGML_PAD((node->src[0]->ne[2] + 1 + 2 * ggml_nrows(node)) * sizeof(int32_t), CACHE_LINE);
    }

    Assignments(const ggml_tensor* node, char* memory)
        : starts(reinterpret_cast<int32_t*>(memory)),
          inputs(starts + node->src[0]->ne[2] + 1),
          results(inputs + ggml_nrows(node)) {}

    void fill(const ggml_tensor* node) const {
        const ggml_tensor* ids = node->op == GGML_OP_MUL_MAT_ID ? node->src[2] : nullptr;
        const int64_t experts = node->src[0]->ne[2], choices = node->ne[1], inputs_a_token = node->src[1]->ne[1];
        const auto expert_of = [&](int64_t row) {
            if (!ids) return 0;
            const char* id = static_cast<char*>(ids->data) + row % choices * ids->nb[0] + row / choices * ids->nb[1];
            const int32_t expert = *reinterpret_cast<const int32_t*>(id);
            GGML_ASSERT(expert >= 0 && expert < experts);
            return expert;
        };
        // A counting sort: each start begins as its expert's end, and moves back with every entry.
        std::fill_n(starts, experts + 1, 0);
        for (int64_t row = 0; row < ggml_nrows(node); ++row) ++starts[expert_of(row)];
        std::partial_sum(starts, starts + experts + 1, starts);
        for (int64_t row = ggml_nrows(node) - 1; row >= 0; --row) {
            const int32_t entry = --starts[expert_of(row)];
            inputs[entry] = row / choices * inputs_a_token + row % choices % inputs_a_token;
            results[entry] = row;
        }
    }
};

template <class Format>
class Product {
  public:
    using Inputs = InputTile<Format::GROUP>;

    static size_t work_size(const ggml_tensor* node) {
        const int64_t tiles = divide_up(node->src[0]->ne[0], TILE_COLUMNS) * ggml_nrows(node->src[1]);
        return CACHE_LINE + Assignments::size(node) + tiles * sizeof(Inputs);
    }

    Product(const ggml_compute_params& params, ggml_tensor* node)
        : params_(params),
          node_(node),
          weights_(node->src[0]),
          assignments_(node, aligned_scratch(params)),
          inputs_(reinterpret_cast<Inputs*>(aligned_scratch(params) + Assignments::size(node))),
          input_rows_(ggml_nrows(node->src[1])),
          tiles_(divide_up(weights_->ne[0], TILE_COLUMNS)) {}

    void compute() const {
        if (params_.ith == 0) assignments_.fill(node_);
        quantize_share();
        const int64_t panels = weights_->ne[1] / LANES, experts = weights_->ne[2];
        const int64_t busy_panels = panels * std::min(experts, ggml_nrows(node_));
        const int64_t fitting = TASK_BYTES / (LANES * weights_->nb[1]);
        const int64_t each =
            std::max<int64_t>(1, std::min(fitting, busy_panels / (LEAST_TASKS_A_THREAD * params_.nth)));
        const int64_t tasks = divide_up(panels, each);
        share_tasks(params_, tasks * experts, [&](int64_t task) {
            const int64_t first = task % tasks * each;
            multiply_panels(task / tasks, first, std::min(first + each, panels));
        });
    }

  private:
    int groups_in(int64_t tile) const {
        return std::min<int64_t>(TILE_COLUMNS, weights_->ne[0] - tile * TILE_COLUMNS) / Format::GROUP;
    }

    /** Quantizes this thread's part of the inputs. All tokens' inputs to a tile lie together. */
    void quantize_share() const {
        const ggml_tensor* source = node_->src[1];
        const int64_t count = input_rows_ * tiles_;
        for (int64_t at = count * params_.ith / params_.nth; at < count * (params_.ith + 1) / params_.nth; ++at) {
            const int64_t row = at / tiles_, tile = at % tiles_, plane = row / source->ne[1];
            const char* values = static_cast<char*>(source->data) + row % source->ne[1] * source->nb[1] +
                                 plane % source->ne[2] * source->nb[2] + plane / source->ne[2] * source->nb[3];
            quantize_inputs(reinterpret_cast<const float*>(values) + tile * TILE_COLUMNS, groups_in(tile),
                            inputs_[tile * input_rows_ + row]);
        }
    }

    void multiply_panels(int64_t expert, int64_t first, int64_t end) const {
        const int32_t last = assignments_.starts[expert + 1];
        for (int32_t entry = assignments_.starts[expert]; entry < last; entry += TOKENS_A_PASS) {
            for (int64_t panel = first; panel < end; ++panel) {
                multiply_panel(expert, panel * LANES, entry, std::min(TOKENS_A_PASS, last - entry));
            }
        }
    }

    void multiply_panel(int64_t expert, int64_t row, int32_t entry, int tokens) const {
        const size_t row_bytes = weights_->nb[1], share = GGML_PAD(LANES * row_bytes / tiles_, CACHE_LINE);
        const Panel panel{static_cast<char*>(weights_->data) + expert * weights_->nb[2] + row * row_bytes, row_bytes};
        const char* ahead = panel.data + LANES * row_bytes;
        WeightTile<Format::GROUP> decoded;
        __m512 totals[TOKENS_A_PASS];
        std::fill_n(totals, tokens, _mm512_setzero_ps());
        for (int64_t tile = 0; tile < tiles_; ++tile) {
            // The next panel comes from memory while this one is multiplied.
            for (const char* end = ahead + share; ahead < end; ahead += CACHE_LINE) _mm_prefetch(ahead, _MM_HINT_T1);
            Format::decode(panel, tile * TILE_COLUMNS, groups_in(tile), decoded);
            add_all_products(decoded, groups_in(tile), inputs_ + tile * input_rows_, assignments_.inputs + entry,
                             tokens, totals);
        }
        for (int token = 0; token < tokens; ++token) {
            float* result = static_cast<float*>(node_->data) + assignments_.results[entry + token] * node_->ne[0];
            _mm512_storeu_ps(result + row, totals[token]);
        }
    }

    const ggml_compute_params& params_;
    const ggml_tensor* node_;
    const ggml_tensor* weights_;
    Assignments assignments_;
    Inputs* inputs_;
    int64_t input_rows_;
    int64_t tiles_;
};

}  // namespace

bool supports_product(const ggml_tensor* node) {
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    const bool has_its_shape = weights->ne[3] == 1 && (node->op == GGML_OP_MUL_MAT_ID || weights->ne[2] == 1);
    return has_its_shape && weights->ne[1] % LANES == 0 && ggml_is_contiguous(weights) && ggml_is_contiguous(node) &&
           inputs->type == GGML_TYPE_F32 && inputs->nb[0] == sizeof(float) && with_format(weights, [](auto) {});
}

size_t product_work_size(const ggml_tensor* node) {
    size_t size = 0;
    with_format(node->src[0], [&](auto format) { size = Product<decltype(format)>::work_size(node); });
    return size;
}

void compute_product(const ggml_compute_params& params, ggml_tensor* node) {
    with_format(node->src[0], [&](auto format) { Product<decltype(format)>(params, node).compute(); });
}

}  // namespace engine

#include "products.h"

#include <algorithm>

#include "assignments.h"
#include "dot-products.h"

namespace engine {
namespace {

/** A decoded tile serves this many tokens, whose inputs then stay in the second-level cache for the next panel. */
constexpr int TOKENS_A_PASS = 40;

/** A task's weights stay in that cache too, and a thread that is slow holds up the others only briefly. */
constexpr size_t TASK_BYTES = 384 * 1024;
constexpr int LEAST_TASKS_A_THREAD = 8;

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

/** Some panels, of 16 rows each, of one expert's weights. */
struct Task {
    int32_t expert;
    int64_t first;
    int64_t end;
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
        int64_t index = first_task(params_);
        const int64_t panels = weights_->ne[1] / LANES, experts = *assignments_.busy_count;
        const int64_t fitting = TASK_BYTES / panel_bytes(),
                      fair = panels * experts / (LEAST_TASKS_A_THREAD * params_.nth);
        const int64_t each = std::max<int64_t>(1, std::min(fitting, fair));
        const int64_t an_expert = divide_up(panels, each), count = an_expert * experts;
        const auto task_at = [&](int64_t at) {
            const int64_t first = at % an_expert * each;
            return Task{assignments_.busy[at / an_expert], first, std::min(first + each, panels)};
        };
        while (index < count) {
            // A thread takes its next task early, so that it can fetch that one's first panel.
            const int64_t next = next_task(params_);
            const Task task = task_at(index), following = next < count ? task_at(next) : task;
            multiply_panels(task, panel_of(following.expert, following.first));
            index = next;
        }
    }

  private:
    size_t panel_bytes() const { return LANES * weights_->nb[1]; }

    const char* panel_of(int32_t expert, int64_t panel) const {
        return static_cast<char*>(weights_->data) + expert * weights_->nb[2] + panel * panel_bytes();
    }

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

    void multiply_panels(const Task& task, const char* afterwards) const {
        const int32_t last = assignments_.starts[task.expert + 1];
        for (int32_t entry = assignments_.starts[task.expert]; entry < last; entry += TOKENS_A_PASS) {
            const int tokens = std::min(TOKENS_A_PASS, last - entry);
            const int64_t steps = weights_->ne[0] / Format::GROUP * divide_up(tokens, TOKENS_AT_ONCE);
            for (int64_t panel = task.first; panel < task.end; ++panel) {
                // The next panel comes from memory while this one is multiplied.
                Prefetcher ahead(panel + 1 < task.end ? panel_of(task.expert, panel + 1) : afterwards, panel_bytes(),
                                 steps);
                multiply_panel(panel_of(task.expert, panel), panel * LANES, entry, tokens, ahead);
            }
        }
    }

    void multiply_panel(const char* rows, int64_t first_row, int32_t entry, int tokens, Prefetcher& ahead) const {
        __m512 totals[TOKENS_A_PASS];
        std::fill_n(totals, tokens, _mm512_setzero_ps());
        for (int64_t tile = 0; tile < tiles_; ++tile) {
            multiply_tile(Format{{rows, weights_->nb[1], tile, groups_in(tile)}},
                          {inputs_ + tile * input_rows_, assignments_.inputs + entry, totals}, tokens, ahead);
        }
        for (int token = 0; token < tokens; ++token) {
            float* result = static_cast<float*>(node_->data) + assignments_.results[entry + token] * node_->ne[0];
            _mm512_storeu_ps(result + first_row, totals[token]);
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

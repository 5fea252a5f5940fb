#include "choice.h"

#include "shaders.h"

namespace engine {
namespace {

/** As `shaders/block-scores.glsl` and `shaders/choose_cells.comp` have them. */
constexpr uint32_t BLOCKS = 256, SUBGROUPS = 8, CHOOSING_THREADS = 256;

/** A thread holds a whole key in its registers. */
constexpr int64_t MAX_HEAD_SIZE = 128;

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node, const Choice& choice) {
    const auto [table, queries, keys, weights] = ChoiceOperands::of(node);
    const auto is_plain = [&](const ggml_tensor* tensor, ggml_type type) {
        return tensor->type == type && ggml_is_contiguous(tensor) && is_bindable(device, tensor);
    };
    if (most_threads(device) < CHOOSING_THREADS || !is_plain(table, GGML_TYPE_I32)) return false;
    if (!choice.needs_scores()) return true;
    return is_plain(queries, GGML_TYPE_F32) && is_plain(keys, GGML_TYPE_F16) && keys->ne[0] % 16 == 0 &&
           keys->ne[0] <= MAX_HEAD_SIZE && (!weights || is_plain(weights, GGML_TYPE_F32));
}

void record(Recorder& recorder, const ggml_tensor* node, const Choice& choice) {
    const auto [table, queries, keys, weights] = ChoiceOperands::of(node);
    const uint32_t lanes = cooperative_lanes(recorder.backend->device, 32);
    const uint32_t slice = choice.needs_scores() ? choice.slice() : choice.tokens;
    for (uint32_t first = 0; first < choice.tokens; first += slice) {
        const uint32_t tokens = std::min(slice, choice.tokens - first);
        const struct {
            uint32_t first_token, end_token, budget, block, scores_width, width, scores;
        } parameters{first,
                     first + tokens,
                     choice.budget,
                     choice.block,
                     choice.scores_width(),
                     choice.width(),
                     uint32_t(choice.scores_offset())};
        // Every slice has its scores in the same place.
        if (first > 0) recorder.barrier();
        if (choice.needs_scores()) {
            recorder.dispatch(lanes ? shaders::block_scores_coopmat : shaders::block_scores,
                              {lanes ? SUBGROUPS * lanes : BLOCKS, lanes, uint32_t(keys->ne[0]),
                               uint32_t(queries->ne[1]), weights != nullptr},
                              {recorder.buffer(node), recorder.buffer(table), recorder.buffer(queries),
                               recorder.buffer(keys), recorder.buffer(weights ? weights : queries)},
                              parameters, {CEIL_DIV(choice.most_blocks, BLOCKS), CEIL_DIV(tokens, Choice::TILE), 1});
            recorder.barrier();
        }
        recorder.dispatch(shaders::choose_cells, {CHOOSING_THREADS}, {recorder.buffer(node), recorder.buffer(table)},
                          parameters, {tokens, 1, 1});
    }
}

}  // namespace engine

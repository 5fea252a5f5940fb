#include "text-rope.h"

#include <numeric>
#include <string_view>

namespace engine {
namespace {

/** Places in a ROPE node's parameters. */
constexpr int MODE = 2, SECTIONS = 11;

/** A text token has its position on three axes, and 0 on the fourth, which takes the pairs that they leave. */
bool leaves_fourth_axis_unused(const int32_t* sections) {
    const int pairs = std::accumulate(sections, sections + GGML_MROPE_SECTIONS, 0);
    for (int pair = 0; pair < pairs; ++pair) {
        if (pair >= 3 * sections[pair % 3]) return false;
    }
    return true;
}

}  // namespace

void simplify_text_rope(ggml_cgraph* graph) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
        ggml_tensor* node = ggml_graph_node(graph, i);
        int32_t* parameters = node->op_params;
        if (node->op != GGML_OP_ROPE) continue;
        // Sparse attention also rotates blocks of earlier cells, which can be an image's.
        const bool rotates_batch = std::string_view(node->src[1]->name) == "inp_pos";
        if (rotates_batch && parameters[MODE] == GGML_ROPE_TYPE_IMROPE &&
            leaves_fourth_axis_unused(parameters + SECTIONS)) {
            parameters[MODE] = GGML_ROPE_TYPE_NEOX;
        }
    }
}

}  // namespace engine

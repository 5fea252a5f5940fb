#include "portable.h"

#include "delta-net.h"
#include "sparse-attention.h"

using namespace engine;

namespace {

/** Sparse attention reads the rows of a cache in whole vectors. */
bool has_whole_vectors(const ggml_tensor* cache) { return !cache || cache->ne[0] % 16 == 0; }

}  // namespace

ggml_custom_op_t engine_cpu_function(const ggml_tensor* node, const Selection& selection) {
    if (parameters_of<DeltaNet>(node)) return selection.delta_net ? cpu_scan() : nullptr;
    if (!selection.sparse_attention) return nullptr;
    if (parameters_of<Choice>(node)) return has_whole_vectors(ChoiceOperands::of(node).keys) ? cpu_chooser() : nullptr;
    const bool reads_lists = parameters_of<PagedAttention>(node) && lists_of(node);
    return reads_lists && has_whole_vectors(node->src[1]) && has_whole_vectors(node->src[2]) ? cpu_list_reader()
                                                                                             : nullptr;
}

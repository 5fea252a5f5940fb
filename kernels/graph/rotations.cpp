#include "rotations.h"

#include "patterns.h"
#include "rotated-store.h"

namespace engine {
namespace {

bool fuse_into_store(ggml_tensor* node, const Placement& placement) {
    const ggml_tensor* rotation = rotation_stored_by(node);
    if (!rotation) return false;
    const RotatedStore store{uint32_t(rotation->ne[0])};
    const ggml_tensor asked = question(store, {rotation->src[1], node->src[1], node->src[2]});
    if (!placement.has_kernel(&asked, node->view_src)) return false;
    node->op = GGML_OP_CUSTOM;
    node->src[0] = rotation->src[1];
    set_parameters(node, store);
    placement.assign(node, node->view_src);
    return true;
}

bool fuse_into_attention(Graph& graph, ggml_tensor* rotation, const Placement& placement) {
    ggml_tensor* node = attention_rotated_by(graph, rotation);
    if (!node) return false;
    PagedAttention attention = as_paged_attention(node);
    attention.rotation = rotation->ne[0];
    ggml_tensor asked = *node;
    set_parameters(&asked, attention);
    const ggml_tensor* keys = node->src[1];
    if (!placement.has_kernel(&asked, keys->view_src ? keys->view_src : keys)) return false;
    set_parameters(node, attention);
    graph.replace(rotation, node, 0);
    return true;
}

}  // namespace

bool fuse_rotations(Graph& graph, const Placement& placement) {
    bool fused = false;
    for (ggml_tensor* node : graph.nodes())
        fused |= fuse_into_store(node, placement) || fuse_into_attention(graph, node, placement);
    return fused;
}

}  // namespace engine

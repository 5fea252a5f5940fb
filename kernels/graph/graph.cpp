#include "graph.h"

#include <algorithm>

namespace engine {
namespace {

void mark_needed(const ggml_tensor* tensor, std::unordered_set<const ggml_tensor*>& needed) {
    if (!tensor || !needed.insert(tensor).second) return;
    for (const ggml_tensor* source : tensor->src) mark_needed(source, needed);
}

}  // namespace

Graph::Graph(ggml_cgraph* graph)
    : graph(graph), original(ggml_graph_nodes(graph), ggml_graph_nodes(graph) + ggml_graph_n_nodes(graph)) {
    reader_counts.reserve(2 * original.size());
    for (const ggml_tensor* node : original) {
        for (const ggml_tensor* source : node->src) {
            // `ggml_cast` lists its own result among its sources. Counted as a reader, that would make `finish` drop a
            // cast that ends the graph.
            if (source && source != node) ++reader_counts[source];
        }
    }
}

bool Graph::is_inner(const ggml_tensor* tensor, ggml_op op, int readers) const {
    return tensor && tensor->op == op && !(tensor->flags & GGML_TENSOR_FLAG_OUTPUT) &&
           reader_counts.at(tensor) == readers;
}

bool Graph::has_views(const ggml_tensor* tensor) const {
    const auto is_view = [&](const ggml_tensor* node) { return node->view_src && node->src[0] == tensor; };
    return std::any_of(original.begin(), original.end(), is_view);
}

void Graph::replace(ggml_tensor* tensor, ggml_tensor* node, size_t offset) {
    tensor->op = GGML_OP_VIEW;
    std::fill_n(tensor->src, GGML_MAX_SRC, nullptr);
    tensor->src[0] = tensor->view_src = node;
    tensor->view_offs = offset * sizeof(float);
    for (int i = 1; i < GGML_MAX_DIMS; ++i) tensor->nb[i] = tensor->nb[i - 1] * tensor->ne[i - 1];
    // The allocator keeps an output's memory only where the tensor that owns it is marked.
    node->flags |= tensor->flags & GGML_TENSOR_FLAG_OUTPUT;
}

void Graph::finish() {
    needed.reserve(2 * original.size());
    for (ggml_tensor* node : original) {
        // A view must name the tensor that owns the memory.
        if (node->view_src && node->view_src->view_src) {
            node->view_offs += node->view_src->view_offs;
            node->view_src = node->view_src->view_src;
        }
        if (!reader_counts.count(node) || node->flags & GGML_TENSOR_FLAG_OUTPUT) mark_needed(node, needed);
    }
    ggml_graph_clear(graph);
    for (ggml_tensor* node : original) {
        if (!needed.count(node)) continue;
        (node->flags & GGML_TENSOR_FLAG_COMPUTE ? ggml_build_forward_expand : ggml_build_forward_order)(graph, node);
    }
}

}  // namespace engine

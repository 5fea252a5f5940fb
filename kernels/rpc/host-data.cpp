#include "host-data.h"

#include "ggml-impl.h"

namespace engine::rpc {
namespace {

template <class Parameters, class Batch>
using Pointer = const Batch* Parameters::*;

template <class Parameters, class Batch>
Batches<Batch> collect(const ggml_cgraph* graph, Pointer<Parameters, Batch> pointer) {
    Batches<Batch> batches;
    std::map<const Batch*, uint32_t> places;
    for (int i = 0; i < graph->n_nodes; ++i) {
        const auto parameters = parameters_of<Parameters>(graph->nodes[i]);
        if (!parameters) continue;
        const auto [place, is_new] = places.try_emplace(*parameters.*pointer, places.size());
        if (is_new) batches.distinct.push_back(*place->first);
        batches.places.push_back(place->second);
    }
    return batches;
}

/** Does nothing if the node is another operation. */
template <class Parameters, class Batch>
void point(ggml_tensor* node, Pointer<Parameters, Batch> pointer, const Batch* batch) {
    auto parameters = parameters_of<Parameters>(node);
    if (!parameters) return;
    *parameters.*pointer = batch;
    set_parameters(node, *parameters);
}

template <class Parameters, class Batch>
void point_all(ggml_cgraph* graph, Pointer<Parameters, Batch> pointer, const Batches<Batch>& batches) {
    size_t count = 0;
    for (int i = 0; i < graph->n_nodes; ++i) {
        if (!parameters_of<Parameters>(graph->nodes[i])) continue;
        point(graph->nodes[i], pointer, &batches.distinct.at(batches.places.at(count++)));
    }
}

void set_function(ggml_tensor* node, ggml_custom_op_t function) {
    std::memcpy(reinterpret_cast<char*>(node->op_params) + offsetof(ggml_custom_op_params, fun), &function,
                sizeof(function));
}

}  // namespace

HostData HostData::of(const ggml_cgraph* graph) {
    return {collect(graph, &PagedAttention::layout), collect(graph, &DeltaNet::batch)};
}

void HostData::bind(ggml_cgraph* graph, const FunctionOf& function_of) const {
    point_all(graph, &PagedAttention::layout, attention);
    point_all(graph, &DeltaNet::batch, delta_net);
    for (int i = 0; i < graph->n_nodes; ++i) {
        ggml_tensor* node = graph->nodes[i];
        if (node->op == GGML_OP_CUSTOM) set_function(node, function_of(node));
    }
}

void bind_empty_batch(ggml_tensor* node) {
    static const BatchLayout layout;
    static const DeltaBatch batch;
    point(node, &PagedAttention::layout, &layout);
    point(node, &DeltaNet::batch, &batch);
}

void clear_pointers(ggml_tensor* node) {
    point<PagedAttention, BatchLayout>(node, &PagedAttention::layout, nullptr);
    point<DeltaNet, DeltaBatch>(node, &DeltaNet::batch, nullptr);
    set_function(node, nullptr);
}

}  // namespace engine::rpc

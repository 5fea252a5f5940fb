// Paged attention and the delta net point to a description of their batch in the host's memory, which changes while
// the graph stays the same. A node is sent those descriptions before each pass, and points its copy of the graph there.
#pragma once

#include <functional>

#include "messages.h"

namespace engine::rpc {

/** What the operations of one kind point to. The layers of a model mostly share one. */
template <class Batch>
struct Batches {
    std::vector<Batch> distinct;
    /** For each such operation of the graph, in order, its place in `distinct`. */
    std::vector<uint32_t> places;
};

struct HostData {
    Batches<BatchLayout> attention;
    Batches<DeltaBatch> delta_net;

    using FunctionOf = std::function<ggml_custom_op_t(const ggml_tensor* node)>;

    static HostData of(const ggml_cgraph* graph);

    /**
     * Replaces the server's pointers, to batches and to functions, in a node's graph. Throws if it is another graph.
     */
    void bind(ggml_cgraph* graph, const FunctionOf& function_of) const;
};

/** Points an operation to an empty batch. That is enough to ask whether a device supports it. */
void bind_empty_batch(ggml_tensor* node);

/** Clears an operation's pointers, which differ between operations of the same kind. */
void clear_pointers(ggml_tensor* node);

template <class Archive>
void fields(Archive& archive, HostData& data) {
    archive(data.attention.distinct, data.attention.places, data.delta_net.distinct, data.delta_net.places);
}

}  // namespace engine::rpc

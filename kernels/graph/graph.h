#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ggml.h"

namespace engine {

/** A ggml graph that is being rewritten. */
class Graph {
  public:
    explicit Graph(ggml_cgraph* graph);

    /** As they were before any change. */
    const std::vector<ggml_tensor*>& nodes() const { return original; }

    /** Whether `tensor` is the result of `op`, and has so few readers that fusing them all would make it needless. */
    bool is_inner(const ggml_tensor* tensor, ggml_op op, int readers = 1) const;

    bool has_views(const ggml_tensor* tensor) const;

    /**
     * Makes a tensor a contiguous view of `node`, from `offset` floats on. Its readers need no change. One that was not
     * contiguous must have no views.
     */
    void replace(ggml_tensor* tensor, ggml_tensor* node, size_t offset);

    /** Lists the nodes again in their order, with the new ones and without those that nothing reads any more. */
    void finish();

    /** After `finish`, whether the graph still has a tensor that it had before. */
    bool is_needed(const ggml_tensor* tensor) const { return needed.count(tensor); }

  private:
    ggml_cgraph* graph;
    std::vector<ggml_tensor*> original;
    std::unordered_map<const ggml_tensor*, int> reader_counts;
    std::unordered_set<const ggml_tensor*> needed;
};

}  // namespace engine

#pragma once

#include <unordered_map>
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

    /** Makes a contiguous tensor a view of `node`, from `offset` floats on. Its readers need no change. */
    void replace(ggml_tensor* tensor, ggml_tensor* node, size_t offset);

    /** Lists the nodes again in their order, with the new ones and without those that nothing reads any more. */
    void finish();

  private:
    ggml_cgraph* graph;
    std::vector<ggml_tensor*> original;
    std::unordered_map<const ggml_tensor*, int> reader_counts;
};

}  // namespace engine

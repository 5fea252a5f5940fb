#pragma once

#include <array>
#include <deque>
#include <functional>
#include <random>

#include "delta-net.h"
#include "ggml-cpp.h"
#include "paged-attention.h"

namespace engine {

// The tensors of an operation that is built several times over. Their contents follow from a seed.
class Operands {
  public:
    using Shape = std::array<int64_t, 3>;

    Operands(uint32_t seed, int copies);

    ggml_context* context() const { return context_.get(); }

    // The operands from here on have the contents of the first copy's, in the same order.
    void start_copy() { next_ = 0; }

    // Values between -`limit` and `limit`.
    ggml_tensor* random(ggml_type type, Shape shape, float limit);

    // The same in f32, marked as a graph's input so that it is not taken for a weight.
    ggml_tensor* input(Shape shape, float limit);

    ggml_tensor* computed(ggml_type type, Shape shape, const std::function<float(int64_t column, int64_t row)>& value);

    ggml_tensor* integers(const std::vector<int32_t>& values);

    // The cells of a cache that a batch writes.
    ggml_tensor* cells(const std::vector<int64_t>& values);

    // `choices` different experts for each token. With `skips`, the first expert's id is -1.
    ggml_tensor* expert_ids(int64_t experts, int64_t choices, int64_t tokens, bool skips);

    void upload() const;

    // Paged attention and the delta net read these while they are computed.
    BatchLayout layout;
    std::deque<DeltaBatch> delta_batches;

    // Nodes that the result does not depend on, but which belong to the operation's time.
    std::vector<ggml_tensor*> effects;

  private:
    using Bytes = std::vector<char>;

    ggml_tensor* add(ggml_type type, Shape shape, const std::function<Bytes()>& contents);

    ggml_context_ptr context_;
    std::mt19937 generator_;
    std::deque<Bytes> contents_;
    std::vector<std::pair<ggml_tensor*, const Bytes*>> tensors_;
    size_t next_ = 0;
};

}  // namespace engine

// Tensors that hold some of a layer's experts, and the devices' memory under them.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "direct-file.h"
#include "ggml-cpp.h"

namespace engine {

/** One of the tensors that make up a layer's experts: a matrix for each of them, or a bias, or a scale. */
struct ExpertPart {
    /** The model's own tensor. It has no memory, and its buffer only names the kind of memory that it would have. */
    ggml_tensor* original;
    /** The dimension that counts the experts, which is its last. */
    int axis;
    /** Null in a dry run. */
    const DirectFile* file;
    uint64_t offset;

    size_t expert_bytes() const { return original->nb[axis]; }
    ggml_backend_buffer_type_t buffer_type() const { return ggml_backend_buffer_get_type(original->buffer); }

    /** The place of one expert in a tensor of this part, as a tensor of its own. The CPU repacks only whole tensors. */
    ggml_tensor place_in(const ggml_tensor* tensor, int32_t index) const;
};

/** A tensor for each part of a layer. */
using ExpertTensors = std::vector<ggml_tensor*>;

using BytesByBufferType = std::map<ggml_backend_buffer_type_t, size_t>;

/** Sets one dimension of a contiguous tensor. */
void resize_axis(ggml_tensor& tensor, int axis, int64_t size);

/** Memory for the experts of one layer at a time. The tensors of all the layers that are added lie over each other. */
class ExpertMemory {
  public:
    /** Makes tensors for so many of a layer's experts. They get their memory from `allocate`. */
    ExpertTensors add(const std::vector<ExpertPart>& parts, int64_t experts);

    /** A dry run takes no memory, but its graphs still need to know where the tensors would lie. */
    void allocate(bool is_dry_run);

    void count_into(BytesByBufferType& bytes) const;

  private:
    struct Buffer {
        size_t bytes = 0;
        /** Each tensor with its offset. */
        std::vector<std::pair<ggml_tensor*, size_t>> tensors;
        ggml_backend_buffer_ptr memory;
    };

    std::deque<ggml_tensor> tensors;
    /** A device limits the size of a buffer, so a layer may take several of one type, which are numbered. */
    std::map<std::pair<ggml_backend_buffer_type_t, int>, Buffer> buffers;
};

}  // namespace engine

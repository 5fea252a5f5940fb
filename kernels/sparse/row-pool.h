#pragma once

#include <queue>
#include <vector>

#include "ggml.h"
#include "llama-io.h"

namespace engine {

using RowList = std::vector<int32_t>;

/** Numbered rows, each of which stands for one row in each of some tensors, such as one tensor for each layer. */
class RowPool {
  public:
    /** The first `reserved` rows are never handed out. */
    RowPool(int32_t size, int32_t reserved);

    int32_t size() const { return count; }
    bool is_full() const { return free.empty(); }

    /** The lowest free row, so that the rows of a sequence tend to lie together and are saved in long runs. */
    int32_t take();
    void give_back(int32_t row) { free.push(row); }

    /** Makes the rows of a tensor, from `first` on, a part of this pool's. */
    void include(ggml_tensor* tensor, int32_t first = 0) { parts.push_back({tensor, first}); }

    void write(llama_io_write_i& io, const RowList& rows) const;
    void read(llama_io_read_i& io, const RowList& rows) const;

  private:
    struct Part {
        ggml_tensor* tensor;
        int32_t first;
    };

    int32_t count;
    std::priority_queue<int32_t, RowList, std::greater<>> free;
    std::vector<Part> parts;
};

}  // namespace engine

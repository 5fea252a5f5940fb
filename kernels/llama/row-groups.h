// The CPU, CUDA and ROCm have `ggml_flash_attn_ext_rows`, which gives each slice of a batch its own list of cells, but
// takes only slices of one length. A batch that mixes lengths becomes a few calls of it.
#pragma once

#include "batch-cells.h"

namespace engine {

/** One call: consecutive tokens, cut into equal slices that each lie within a chunk. */
struct RowShape {
    uint32_t first_token;
    uint32_t tokens;
    uint32_t slices;
    uint32_t cells;

    bool operator==(const RowShape& other) const;
};

struct RowGroup {
    RowShape shape;
    ggml_tensor* rows;
    ggml_tensor* mask;
};

std::vector<RowShape> row_shapes(const BatchLayout& layout, uint32_t pool_cells);

RowGroup make_row_group(ggml_context* context, const RowShape& shape);

/** With the tokens' positions in `alibi`, the mask also holds each cell's distance. */
void fill_row_group(const RowGroup& group, const BatchCells& batch, const llama_pos* alibi);

}  // namespace engine

#include "row-groups.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace engine {
namespace {

/** `llama_context::graph_max_nodes` leaves room for this many. */
constexpr size_t MAX_GROUPS = 4;

/** CUDA's kernels need it, and a graph then serves this many steps. */
constexpr uint32_t CELL_PADDING = 256;

uint32_t slice_length(const RowShape& shape) { return shape.tokens / shape.slices; }

RowShape merged(const RowShape& a, const RowShape& b) {
    const uint32_t tokens = a.tokens + b.tokens;
    return {a.first_token, tokens, tokens / std::gcd(slice_length(a), slice_length(b)), std::max(a.cells, b.cells)};
}

/** Each slice reads its cells anew. */
int64_t cells_read(const RowShape& shape) { return int64_t(shape.slices) * shape.cells; }

void merge_cheapest(std::vector<RowShape>& shapes) {
    const auto cost = [&](size_t i) {
        return cells_read(merged(shapes[i], shapes[i + 1])) - cells_read(shapes[i]) - cells_read(shapes[i + 1]);
    };
    size_t best = 0;
    for (size_t i = 1; i + 1 < shapes.size(); ++i) {
        if (cost(i) < cost(best)) best = i;
    }
    shapes[best] = merged(shapes[best], shapes[best + 1]);
    shapes.erase(shapes.begin() + best + 1);
}

void fill_rows(int32_t* rows, uint32_t length, const Chunk& chunk) {
    int32_t* next = rows;
    for (const Extent& extent : chunk.extents) {
        std::iota(next, next + extent.count, extent.cell);
        next += extent.count;
    }
    std::fill(next, rows + length, -1);
}

}  // namespace

bool RowShape::operator==(const RowShape& other) const {
    return std::tie(first_token, tokens, slices, cells) ==
           std::tie(other.first_token, other.tokens, other.slices, other.cells);
}

std::vector<RowShape> row_shapes(const BatchLayout& layout, uint32_t pool_cells) {
    std::vector<RowShape> shapes;
    for (const Chunk& chunk : layout.chunks) {
        const uint32_t cells = std::min(GGML_PAD(std::max(chunk.cells, 1u), CELL_PADDING), pool_cells);
        const RowShape shape{chunk.first_token, chunk.tokens, 1, cells};
        if (shapes.empty() || slice_length(shapes.back()) != chunk.tokens) {
            shapes.push_back(shape);
        } else {
            shapes.back() = merged(shapes.back(), shape);
        }
    }
    while (shapes.size() > MAX_GROUPS) merge_cheapest(shapes);
    return shapes;
}

RowGroup make_row_group(ggml_context* context, const RowShape& shape) {
    ggml_tensor* rows = ggml_new_tensor_2d(context, GGML_TYPE_I32, shape.cells, shape.slices);
    ggml_tensor* mask = ggml_new_tensor_4d(context, GGML_TYPE_F16, shape.cells, slice_length(shape), 1, shape.slices);
    ggml_set_input(ggml_set_name(rows, "attn_inp_kv_rows"));
    ggml_set_input(ggml_set_name(mask, "attn_inp_kq_mask"));
    return {shape, rows, mask};
}

void fill_row_group(const RowGroup& group, const BatchCells& batch, const llama_pos* alibi) {
    const RowShape& shape = group.shape;
    const std::vector<Chunk>& chunks = batch.layout.chunks;
    const ggml_fp16_t hidden = ggml_fp32_to_fp16(-INFINITY);
    size_t chunk = 0;
    for (uint32_t i = 0; i < shape.tokens; ++i) {
        const uint32_t token = shape.first_token + i;
        while (token >= chunks[chunk].first_token + chunks[chunk].tokens) ++chunk;
        GGML_ASSERT(chunks[chunk].cells <= shape.cells);
        if (i % slice_length(shape) == 0) {
            const size_t slice = i / slice_length(shape);
            fill_rows(static_cast<int32_t*>(group.rows->data) + slice * shape.cells, shape.cells, chunks[chunk]);
        }
        const Window window = batch.layout.windows[token];
        ggml_fp16_t* mask = static_cast<ggml_fp16_t*>(group.mask->data) + size_t(i) * shape.cells;
        std::fill(mask, mask + window.begin, hidden);
        std::fill(mask + window.begin, mask + window.end, 0);
        std::fill(mask + window.end, mask + shape.cells, hidden);
        for (uint32_t cell = window.begin; alibi && cell < window.end; ++cell) {
            mask[cell] = ggml_fp32_to_fp16(-std::abs(batch.positions[chunk][cell] - alibi[token]));
        }
    }
}

}  // namespace engine

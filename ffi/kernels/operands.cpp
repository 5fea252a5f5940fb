#include "operands.h"

#include <algorithm>
#include <numeric>

#include "ggml-backend.h"

namespace engine {
namespace {

// Quantizing is slow, so random rows repeat after this many. It is a prime, so no kernel's tile lines up with it.
constexpr int64_t DISTINCT_ROWS = 251;

constexpr size_t TENSORS_A_COPY = 256;

template <class Integer>
std::vector<char> bytes_of(const std::vector<Integer>& values) {
    const char* bytes = reinterpret_cast<const char*>(values.data());
    return {bytes, bytes + values.size() * sizeof(Integer)};
}

std::vector<char> encode(ggml_type type, int64_t width, int64_t rows,
                         const std::function<float(int64_t, int64_t)>& value) {
    std::vector<float> values(width * rows);
    for (size_t i = 0; i < values.size(); ++i) values[i] = value(i % width, i / width);
    std::vector<char> bytes(ggml_row_size(type, width) * rows);
    ggml_quantize_chunk(type, values.data(), bytes.data(), 0, rows, width, nullptr);
    return bytes;
}

// The largest weight of a block whose scale is 1, in the formats that pick from a grid. Zero for other formats.
float largest_in_grid(ggml_type type) {
    return type == GGML_TYPE_IQ2_XXS ? 167 : type == GGML_TYPE_IQ3_XXS ? 481 : type == GGML_TYPE_IQ3_S ? 465 : 0;
}

// Quantizing to a grid takes seconds. Any bytes after a block's scale are valid, and they reach all of the grid.
std::vector<char> random_blocks(ggml_type type, size_t size, float limit, std::mt19937& generator) {
    std::vector<char> bytes(size);
    std::generate(bytes.begin(), bytes.end(), [&] { return char(generator()); });
    const ggml_fp16_t scale = ggml_fp32_to_fp16(2 * limit / largest_in_grid(type));
    for (size_t at = 0; at < size; at += ggml_type_size(type)) std::memcpy(&bytes[at], &scale, sizeof(scale));
    return bytes;
}

}  // namespace

Operands::Operands(uint32_t seed, int copies)
    : context_(ggml_init({copies * TENSORS_A_COPY * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true})),
      generator_(seed) {}

ggml_tensor* Operands::add(ggml_type type, Shape shape, const std::function<Bytes()>& contents) {
    if (next_ == contents_.size()) contents_.push_back(contents());
    tensors_.emplace_back(ggml_new_tensor(context(), type, shape.size(), shape.data()), &contents_[next_++]);
    // The allocator never reuses an output's memory, so the operand survives for the next run.
    ggml_set_output(tensors_.back().first);
    return tensors_.back().first;
}

ggml_tensor* Operands::random(ggml_type type, Shape shape, float limit) {
    return add(type, shape, [&] {
        std::uniform_real_distribution<float> value(-limit, limit);
        const int64_t rows = shape[1] * shape[2], distinct_rows = std::min(rows, DISTINCT_ROWS);
        const Bytes distinct =
            largest_in_grid(type)
                ? random_blocks(type, ggml_row_size(type, shape[0]) * distinct_rows, limit, generator_)
                : encode(type, shape[0], distinct_rows, [&](int64_t, int64_t) { return value(generator_); });
        Bytes bytes(ggml_row_size(type, shape[0]) * rows);
        for (size_t at = 0; at < bytes.size(); at += distinct.size()) {
            std::copy_n(distinct.begin(), std::min(distinct.size(), bytes.size() - at), bytes.begin() + at);
        }
        return bytes;
    });
}

ggml_tensor* Operands::input(Shape shape, float limit) {
    ggml_tensor* tensor = random(GGML_TYPE_F32, shape, limit);
    ggml_set_input(tensor);
    return tensor;
}

ggml_tensor* Operands::computed(ggml_type type, Shape shape, const std::function<float(int64_t, int64_t)>& value) {
    return add(type, shape, [&] { return encode(type, shape[0], shape[1] * shape[2], value); });
}

ggml_tensor* Operands::integers(const std::vector<int32_t>& values) {
    return add(GGML_TYPE_I32, {int64_t(values.size()), 1, 1}, [&] { return bytes_of(values); });
}

ggml_tensor* Operands::cells(const std::vector<int64_t>& values) {
    return add(GGML_TYPE_I64, {int64_t(values.size()), 1, 1}, [&] { return bytes_of(values); });
}

ggml_tensor* Operands::expert_ids(int64_t experts, int64_t choices, int64_t tokens, bool skips) {
    // As in a model, the ids are a view of the start of each token's ranking of all experts.
    ggml_tensor* rankings = add(GGML_TYPE_I32, {experts, tokens, 1}, [&] {
        std::vector<int32_t> ids(experts * tokens);
        for (auto ranking = ids.begin(); ranking != ids.end(); ranking += experts) {
            std::iota(ranking, ranking + experts, 0);
            std::shuffle(ranking, ranking + experts, generator_);
        }
        if (skips) std::replace(ids.begin(), ids.end(), 0, -1);
        return bytes_of(ids);
    });
    return ggml_view_2d(context(), rankings, choices, tokens, rankings->nb[1], 0);
}

void Operands::upload() const {
    for (const auto& [tensor, bytes] : tensors_) {
        // An operand that the graph does not read has no memory.
        if (tensor->buffer) ggml_backend_tensor_set(tensor, bytes->data(), 0, bytes->size());
    }
}

}  // namespace engine

#include "rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>
#include <numeric>

namespace {

using engine::HADAMARD_BLOCK;

// Multiplies each block by H[r][c] = (-1)^popcount(r & c) / sqrt(32).
void rotate(std::vector<float>& values) {
    const float scale = 1 / std::sqrt(float{HADAMARD_BLOCK});
    for (float* block = values.data(); block < values.data() + values.size(); block += HADAMARD_BLOCK) {
        for (int stride = 1; stride < HADAMARD_BLOCK; stride *= 2) {
            for (int low = 0; low < HADAMARD_BLOCK; low++) {
                if (low & stride) continue;
                const float difference = block[low] - block[low + stride];
                block[low] += block[low + stride];
                block[low + stride] = difference;
            }
        }
        for (int index = 0; index < HADAMARD_BLOCK; index++) block[index] *= scale;
    }
}

// A rotated column draws on every column of its block equally.
std::vector<float> block_means(std::vector<float> values) {
    for (auto block = values.begin(); block != values.end(); block += HADAMARD_BLOCK) {
        std::fill_n(block, HADAMARD_BLOCK, std::accumulate(block, block + HADAMARD_BLOCK, 0.0f) / HADAMARD_BLOCK);
    }
    return values;
}

std::vector<float> to_floats(ggml_type type, const char* data, int64_t count) {
    std::vector<float> values(count);
    if (type == GGML_TYPE_F32) {
        std::memcpy(values.data(), data, count * sizeof(float));
    } else {
        ggml_get_type_traits(type)->to_float(data, values.data(), count);
    }
    return values;
}

}  // namespace

std::vector<char> engine::RowConversion::convert(const std::vector<char>& rows, int threads) const {
    if (from == to) return rows;
    const bool rotated = to == GGML_TYPE_Q4_0;
    const std::vector<float> weights = rotated ? block_means(importance) : importance;
    const int64_t count = rows.size() / ggml_row_size(from, columns);
    std::vector<char> converted(count * ggml_row_size(to, columns));

    const auto convert_share = [&](int64_t first, int64_t length) {
        auto values = to_floats(from, rows.data() + first * ggml_row_size(from, columns), length * columns);
        if (rotated) rotate(values);
        ggml_quantize_chunk(to, values.data(), converted.data() + first * ggml_row_size(to, columns), 0, length,
                            columns, weights.empty() ? nullptr : weights.data());
    };
    const int64_t share = (count + threads - 1) / threads;
    std::vector<std::future<void>> shares;
    for (int64_t first = 0; first < count; first += share) {
        shares.push_back(std::async(std::launch::async, convert_share, first, std::min(share, count - first)));
    }
    for (auto& each : shares) each.get();
    return converted;
}

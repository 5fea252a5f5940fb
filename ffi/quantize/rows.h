// The arithmetic of a rotated file.
#pragma once

#include <ggml.h>

#include <vector>

namespace engine {

constexpr int HADAMARD_BLOCK = 32;

// Turns rows of one type into another. Rows that become Q4_0 are rotated on the way.
struct RowConversion {
    ggml_type from;
    ggml_type to;
    int64_t columns;
    // One weight a column, or none.
    std::vector<float> importance;

    std::vector<char> convert(const std::vector<char>& rows, int threads) const;
};

}  // namespace engine

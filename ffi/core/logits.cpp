#include "logits.h"

#include <algorithm>
#include <cmath>

namespace {

constexpr int32_t kBlock = 64;

// This is written so that the compiler vectorizes it, and so that a NaN counts as above the threshold.
inline int32_t scan_blocks(const float* logits, int32_t start, int32_t size, float threshold) {
    for (; start + kBlock <= size; start += kBlock) {
        int32_t at_most = 0;
        for (int32_t index = 0; index < kBlock; ++index) at_most += logits[start + index] <= threshold;
        if (at_most < kBlock) break;
    }
    return start;
}

// The variant for this processor is chosen here, since the compiler's `target_clones` needs support from the loader,
// which Windows lacks.
__attribute__((target("avx2"), flatten)) int32_t scan_blocks_avx2(const float* logits, int32_t start, int32_t size,
                                                                  float threshold) {
    return scan_blocks(logits, start, size, threshold);
}

int32_t next_block_above(const float* logits, int32_t start, int32_t size, float threshold) {
    static const auto scan = __builtin_cpu_supports("avx2") ? scan_blocks_avx2 : scan_blocks;
    return scan(logits, start, size, threshold);
}

void require_usable(float logit) {
    if (std::isnan(logit) || logit == INFINITY) throw engine::BrokenLogits();
}

}  // namespace

// After the first few blocks hardly any holds a logit above the k-th best so far, so most cost one comparison pass.
void engine::select_top(const float* logits, int32_t size, int32_t k, Candidates& out) {
    const auto better = [](const llama_token_data& a, const llama_token_data& b) {
        return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
    };
    out.clear();
    float threshold = -INFINITY;
    for (int32_t start = 0; (start = next_block_above(logits, start, size, threshold)) < size; start += kBlock) {
        for (llama_token token = start; token < std::min(start + kBlock, size); ++token) {
            if (logits[token] <= threshold) continue;
            require_usable(logits[token]);
            if (static_cast<int32_t>(out.size()) == k) {
                std::pop_heap(out.begin(), out.end(), better);
                out.pop_back();
            }
            out.push_back({token, logits[token], 0});
            std::push_heap(out.begin(), out.end(), better);
            if (static_cast<int32_t>(out.size()) == k) threshold = out.front().logit;
        }
    }
    std::sort_heap(out.begin(), out.end(), better);
}

void engine::select_all(const float* logits, int32_t size, Candidates& out) {
    out.resize(size);
    for (llama_token token = 0; token < size; ++token) {
        require_usable(logits[token]);
        out[token] = {token, logits[token], 0};
    }
}

float engine::log_normalizer(const float* logits, int32_t size, float highest) {
    double sum = 0;
    for (int32_t index = 0; index < size; ++index) sum += std::exp(logits[index] - highest);
    return highest + static_cast<float>(std::log(sum));
}

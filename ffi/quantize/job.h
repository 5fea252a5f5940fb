// What every way of writing a model shares.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace engine {

// The most tensor data held in memory at once.
constexpr size_t SLAB_BYTES = 64 << 20;

// For each weight, the mean squared activation of each input column, one expert after another.
using Importance = std::map<std::string, std::vector<float>>;

// Reads a file of llama-imatrix. An empty path gives no entries.
Importance read_importance(const std::string& path);

void report_progress(size_t done, size_t total);

// Silences llama.cpp's log, keeping its error and turning its tensor counter into progress.
class LogCapture {
  public:
    LogCapture();
    ~LogCapture();

    // The first error, which later ones only repeat less exactly.
    std::string cause;
};

}  // namespace engine

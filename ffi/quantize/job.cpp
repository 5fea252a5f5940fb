#include "job.h"

#include <imatrix-loader.h>
#include <llama.h>
#include <log.h>

#include <cstdio>
#include <regex>
#include <stdexcept>

#include "quantize.h"
#include "shared/system.h"

namespace {

// llama.cpp starts a message with the names of its functions, and frames some in rules.
std::string without_decoration(const std::string& message) {
    static const std::regex decoration(R"(^(\w+: )+(failed to [\w ]+: )?|={3,}|\s+$)");
    return std::regex_replace(message, decoration, "");
}

}  // namespace

engine::Importance engine::read_importance(const std::string& path) {
    if (path.empty()) return {};
    common_log_set_verbosity_thold(-1);
    common_imatrix file;
    if (!common_imatrix_load(path, file) || file.entries.empty()) {
        throw std::runtime_error(path + " is not an importance matrix: make one with llama-imatrix");
    }
    Importance importance;
    for (auto& [name, entry] : file.entries) {
        if (entry.counts.empty() || entry.sums.size() % entry.counts.size() != 0) {
            throw std::runtime_error(path + " has a damaged entry for " + name);
        }
        const size_t columns = entry.sums.size() / entry.counts.size();
        for (size_t index = 0; index < entry.sums.size(); index++) {
            // An expert that no token reached has no statistics, so all its columns count alike.
            const int64_t count = entry.counts[index / columns];
            entry.sums[index] = count > 0 ? entry.sums[index] / count : 1;
        }
        importance[name] = std::move(entry.sums);
    }
    return importance;
}

void engine::report_progress(size_t done, size_t total) {
    std::printf("%zu %zu\n", done, total);
    std::fflush(stdout);
}

engine::LogCapture::LogCapture() {
    llama_log_set(
        [](ggml_log_level level, const char* text, void* capture) {
            size_t started, total;
            std::string& cause = static_cast<LogCapture*>(capture)->cause;
            if (level == GGML_LOG_LEVEL_ERROR && cause.empty()) cause = without_decoration(text);
            if (std::sscanf(text, "[%zu/%zu]", &started, &total) == 2) report_progress(started - 1, total);
        },
        this);
}

engine::LogCapture::~LogCapture() { llama_log_set(nullptr, nullptr); }

void engine_discard_when_stopped(const char* path) { engine::discard_when_stopped(path); }

#include "log.h"

#include <mutex>
#include <utility>

#include "llama.h"
#include "log_callback.h"

namespace {

// The warnings of a load fit in this many times over, and warnings after the load are never read.
constexpr size_t kMostWarningBytes = 1 << 18;

std::mutex warnings_mutex;
std::string warnings;

void on_llama_log(ggml_log_level level, const char* text, void* data) {
    on_log(level, text, data);
    if (level != GGML_LOG_LEVEL_WARN) return;
    const std::lock_guard lock(warnings_mutex);
    if (warnings.size() < kMostWarningBytes) warnings += text;
}

}  // namespace

void engine::capture_log() { llama_log_set(on_llama_log, nullptr); }

std::string engine::logged_warnings() {
    const std::lock_guard lock(warnings_mutex);
    return warnings;
}

void engine::clear_logged_errors() { first_error.clear(); }

std::runtime_error engine::failure(const std::string& what) {
    std::string cause = std::exchange(first_error, "");
    cause.erase(cause.find_last_not_of(" \n") + 1);
    // Lines start with the name of the function that logged them.
    if (const size_t colon = cause.find(": "); colon != std::string::npos && colon < cause.find(' ')) {
        cause.erase(0, colon + 2);
    }
    return std::runtime_error(cause.empty() ? what : what + ": " + cause);
}

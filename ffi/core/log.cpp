#include "log.h"

#include <utility>

#include "llama.h"
#include "log_callback.h"

void engine::capture_log() { llama_log_set(on_log, nullptr); }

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

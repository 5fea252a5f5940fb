// The log callback of a library that gives its reasons only in its log. Each file that includes this has its own
// `first_error`, so that llama.cpp's errors and mtmd's stay apart.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "ggml.h"

static thread_local std::string first_error;

static void on_log(ggml_log_level level, const char* text, void*) {
    static const bool verbose = std::getenv("ENGINE_VERBOSE") != nullptr;
    if (verbose && level != GGML_LOG_LEVEL_DEBUG) std::fputs(text, stderr);
    if (level == GGML_LOG_LEVEL_ERROR && first_error.empty()) first_error = text;
}

// llama.cpp reports why a call failed only in its log.
#pragma once

#include <stdexcept>
#include <string>

namespace engine {

// Silences the log unless ENGINE_VERBOSE is set, and keeps its errors for `failure`.
void capture_log();

// Forgets the errors that this thread has logged so far.
void clear_logged_errors();

// Every warning of this process so far, a line each.
std::string logged_warnings();

// An exception that says `what` failed, with the first error that this thread logged since it last cleared them.
std::runtime_error failure(const std::string& what);

}  // namespace engine

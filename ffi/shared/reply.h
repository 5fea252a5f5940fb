// The calling convention of every part of the bridge.
//
// A call that can fail returns a status and leaves bytes in this thread's reply buffer. A status of 0 or more is the
// length of its result; a negative one is minus one minus the length of an error message. No exception crosses.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#ifdef _WIN32
#define ENGINE_API extern "C" __declspec(dllexport)
#else
#define ENGINE_API extern "C" __attribute__((visibility("default")))
#endif

// Copies the latest reply to `out`.
ENGINE_API void engine_read_reply(uint8_t* out);
ENGINE_API void engine_die_with_parent();

namespace engine {

std::string& reply_buffer();

inline void reply(const std::string& text) { reply_buffer() += text; }

template <typename T>
void reply(const T* values, size_t count) {
    reply_buffer().append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

template <typename T>
void reply(const std::vector<T>& values) {
    reply(values.data(), values.size());
}

inline void reply_pointer(const void* pointer) { reply(&pointer, 1); }

// Runs `body`, which appends its result with `reply`, and returns the status.
template <typename Body>
int32_t guarded(Body&& body) noexcept {
    reply_buffer().clear();
    try {
        body();
        return static_cast<int32_t>(reply_buffer().size());
    } catch (const std::exception& error) {
        reply_buffer() = error.what();
    } catch (...) {
        reply_buffer() = "unknown native failure";
    }
    return -1 - static_cast<int32_t>(reply_buffer().size());
}

}  // namespace engine

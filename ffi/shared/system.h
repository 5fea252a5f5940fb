// What the bridge needs of the operating system. `system_linux.cpp` and `system_windows.cpp` each have it for theirs.
#pragma once

#include <cstdio>
#include <string>

namespace engine {

// Null if it cannot be loaded, and `library_error` then says why. Paths are UTF-8.
void* open_library(const char* path);
std::string library_error();
// What to pass to `ggml_backend_load`. On Windows that reads ASCII alone, so it gets the name of a library now open.
std::string name_for_ggml(const char* path);
void close_library(void* library);
void* find_symbol(void* library, const char* name);
// A symbol that only some builds of llama.cpp export, or null if the loaded one lacks it.
void* find_in_llama(const char* name);

// Opens a descriptor that the parent passed down, in binary mode.
FILE* open_descriptor(int descriptor, bool writing);

// Deletes a file if this process is stopped, or its parent ends.
void discard_when_stopped(const char* path);

}  // namespace engine

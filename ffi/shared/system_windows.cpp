#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <cstring>
#include <filesystem>

#include "reply.h"
#include "system.h"

void* engine::open_library(const char* path) {
    return LoadLibraryExW(std::filesystem::u8path(path).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
}

std::string engine::library_error() {
    return "it or a library that it needs is missing or does not fit: Windows error " + std::to_string(GetLastError());
}

std::string engine::name_for_ggml(const char* path) {
    open_library(path);
    return std::filesystem::u8path(path).filename().u8string();
}

void engine::close_library(void* library) { FreeLibrary(static_cast<HMODULE>(library)); }

void* engine::find_symbol(void* library, const char* name) {
    return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

void* engine::find_in_llama(const char* name) { return find_symbol(GetModuleHandleW(L"llama.dll"), name); }

// Each C library numbers its own descriptors, and Bun's is not ours. The parent's list of them is a count, a byte of
// flags for each, and then their handles.
FILE* engine::open_descriptor(int descriptor, bool writing) {
    STARTUPINFOW start;
    GetStartupInfoW(&start);
    int count = 0;
    intptr_t handle = 0;
    std::memcpy(&count, start.lpReserved2, sizeof(count));
    std::memcpy(&handle, start.lpReserved2 + sizeof(count) + count + descriptor * sizeof(handle), sizeof(handle));
    return _fdopen(_open_osfhandle(handle, _O_BINARY | (writing ? _O_WRONLY : _O_RDONLY)), writing ? "wb" : "rb");
}

// Windows ends a process without a signal, so there is no chance to delete the file.
void engine::discard_when_stopped(const char*) {}

// The parent has put this process in a job object, which ends it with the parent.
void engine_die_with_parent() {}

#endif

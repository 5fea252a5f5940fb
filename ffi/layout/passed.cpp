// This file stands in for two functions of llama.cpp, so it must not see their declarations in llama.h.
#include <cstring>
#include <stdexcept>

#include "layout.h"
#include "shared/system.h"

using namespace engine;

#ifdef _WIN32

int32_t engine_passed_parameters(const char*, int32_t, const char*) {
    return guarded([] { throw std::runtime_error("no bridge is ever compiled for a build on Windows"); });
}

#else

#include <dlfcn.h>

namespace {

// On x86-64 a large structure travels in the caller's memory, so it can be read as a longer one than it is.
struct alignas(8) Room {
    uint8_t bytes[1024];
};

Room passed;

// Libraries that are opened after this call find this library's functions before llama.cpp's.
void take_precedence() {
    Dl_info self;
    dladdr(&passed, &self);
    dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

template <typename Function>
Function* function_in(void* library, const char* name) {
    void* address = find_symbol(library, name);
    if (address == nullptr) throw std::runtime_error(library_error());
    return reinterpret_cast<Function*>(address);
}

}  // namespace

ENGINE_API void* llama_model_load_from_file(const char*, Room parameters) {
    passed = parameters;
    return nullptr;
}

ENGINE_API void* llama_init_from_model(void*, Room parameters) {
    passed = parameters;
    return nullptr;
}

int32_t engine_passed_parameters(const char* path, int32_t for_context, const char* options) {
    return guarded([&] {
        take_precedence();
        void* core = open_library(path);
        if (core == nullptr) throw std::runtime_error(library_error());

        Room defaults;
        std::memset(&defaults, 0xA5, sizeof(defaults));
        const char* name = for_context ? "llama_context_default_params" : "llama_model_default_params";
        function_in<void(Room*)>(core, name)(&defaults);

        passed = {};
        // The core only takes llama.cpp's model out of this, to pass it on.
        Room no_model{};
        if (for_context) {
            function_in<int32_t(Room*, const char*)>(core, "engine_context_create")(&no_model, options);
        } else {
            function_in<int32_t(const char*)>(core, "engine_model_load")(options);
        }
        reply(&defaults, 1);
        reply(&passed, 1);
    });
}

#endif

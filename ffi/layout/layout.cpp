#include "layout.h"

#include <cstring>

#include "llama.h"

using namespace engine;

namespace {

constexpr uint8_t kUntouched = 0xA5;

// A function returns a large structure through a hidden pointer argument, so it can be given a longer buffer. The bytes
// then show the fields' values, and also whether the library's structure is longer or shorter than ours.
template <typename Params>
void reply_defaults(Params (*defaults)()) {
    alignas(Params) uint8_t bytes[sizeof(Params) + 1024];
    std::memset(bytes, kUntouched, sizeof(bytes));
    reinterpret_cast<void (*)(void*)>(reinterpret_cast<void (*)()>(defaults))(bytes);
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(reinterpret_cast<Params*>(bytes));
#endif
    reply(bytes, sizeof(bytes));
}

}  // namespace

int32_t engine_layout() {
    return guarded([] {
        reply_defaults(llama_model_default_params);
        reply_defaults(llama_context_default_params);
    });
}

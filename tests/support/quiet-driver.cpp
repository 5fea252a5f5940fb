// A Vulkan driver for the tests, which is Mesa's software driver except that asking about a fence waits for it a little.
// ggml asks in a tight loop until the device has finished. That suits a GPU, but here it takes a core from the device.
// The library is linked against Mesa's, so the loader finds the driver's other entry points there.
#include <dlfcn.h>

#include <cstdint>
#include <cstring>

namespace {

using Lookup = void* (*)(void* handle, const char* name);
using WaitForFences = int (*)(void* device, uint32_t count, const uint64_t* fences, uint32_t all, uint64_t nanoseconds);

constexpr int kNotReady = 1;
constexpr int kTimeout = 2;
constexpr uint64_t kWaitNanoseconds = 10'000'000;

Lookup mesa_device_lookup;
WaitForFences mesa_wait;

int fence_status(void* device, uint64_t fence) {
    const int result = mesa_wait(device, 1, &fence, 1, kWaitNanoseconds);
    return result == kTimeout ? kNotReady : result;
}

void* device_lookup(void* device, const char* name) {
    if (std::strcmp(name, "vkGetFenceStatus") != 0) return mesa_device_lookup(device, name);
    mesa_wait = reinterpret_cast<WaitForFences>(mesa_device_lookup(device, "vkWaitForFences"));
    return reinterpret_cast<void*>(fence_status);
}

}  // namespace

extern "C" void* vk_icdGetInstanceProcAddr(void* instance, const char* name) {
    static const auto mesa_lookup = reinterpret_cast<Lookup>(dlsym(dlopen(MESA_LIBRARY, RTLD_NOW), __func__));
    void* found = mesa_lookup(instance, name);
    if (found == nullptr || std::strcmp(name, "vkGetDeviceProcAddr") != 0) return found;
    mesa_device_lookup = reinterpret_cast<Lookup>(found);
    return reinterpret_cast<void*>(device_lookup);
}

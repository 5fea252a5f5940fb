// A Vulkan driver for the tests, which is Mesa's software driver except that asking about a fence waits for it a little.
// ggml asks in a tight loop until the device has finished. That suits a GPU, but here it takes a core from the device.
// It also writes each descriptor set whole. ggml leaves a set's unused bindings as they were, which Vulkan allows, but
// Mesa 22's software driver touches their buffers even after those are destroyed.
// The library is linked against Mesa's, so the loader finds the driver's other entry points there.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace {

using Lookup = void* (*)(void* handle, const char* name);
using WaitForFences = int (*)(void* device, uint32_t count, const uint64_t* fences, uint32_t all, uint64_t nanoseconds);

// As VkDescriptorBufferInfo and VkWriteDescriptorSet.
struct Binding {
    uint64_t buffer, offset, range;
};
struct Write {
    uint32_t structure;
    const void* next;
    uint64_t set;
    uint32_t first_binding, first_element, count, type;
    const void* images;
    const Binding* bindings;
    const void* views;
};
using UpdateSets = void (*)(void* device, uint32_t count, const Write* writes, uint32_t copy_count, const void* copies);

// ggml's MAX_PARAMETER_COUNT, the size of all its sets.
constexpr uint32_t kBindings = 12;
constexpr int kNotReady = 1;
constexpr int kTimeout = 2;
constexpr uint64_t kWaitNanoseconds = 10'000'000;

Lookup mesa_device_lookup;
WaitForFences mesa_wait;
UpdateSets mesa_update;

int fence_status(void* device, uint64_t fence) {
    const int result = mesa_wait(device, 1, &fence, 1, kWaitNanoseconds);
    return result == kTimeout ? kNotReady : result;
}

void update_sets(void* device, uint32_t count, const Write* writes, uint32_t copy_count, const void* copies) {
    if (count != 1 || writes->count >= kBindings) return mesa_update(device, count, writes, copy_count, copies);
    Binding bindings[kBindings];
    std::fill(std::copy_n(writes->bindings, writes->count, bindings), bindings + kBindings, writes->bindings[0]);
    Write whole = *writes;
    whole.count = kBindings;
    whole.bindings = bindings;
    mesa_update(device, 1, &whole, copy_count, copies);
}

void* device_lookup(void* device, const char* name) {
    if (std::strcmp(name, "vkUpdateDescriptorSets") == 0) {
        mesa_update = reinterpret_cast<UpdateSets>(mesa_device_lookup(device, name));
        return reinterpret_cast<void*>(update_sets);
    }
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

// Preloaded before Mesa's stand-in for the amdgpu kernel driver, whose nearest chip is Strix Point (gfx1150). This
// changes the answers by which RADV tells Strix Halo (gfx1151) from that.
#include <amdgpu_drm.h>
#include <dlfcn.h>
#include <sys/ioctl.h>

#include <cstdarg>

extern "C" int ioctl(int file, unsigned long request, ...) noexcept {
    va_list arguments;
    va_start(arguments, request);
    auto* info = va_arg(arguments, drm_amdgpu_info*);
    va_end(arguments);

    static const auto next = reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"));
    const int result = next(file, request, info);
    if (result == 0 && request == DRM_IOCTL_AMDGPU_INFO && info->query == AMDGPU_INFO_DEV_INFO) {
        auto* device = reinterpret_cast<drm_amdgpu_info_device*>(info->return_pointer);
        device->device_id = 0x1586;
        device->external_rev = 0xc1;
        device->num_shader_visible_vgprs = 1536;
    }
    return result;
}

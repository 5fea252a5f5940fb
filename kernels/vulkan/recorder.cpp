#include "recorder.h"

namespace engine {
namespace {

/** Growing waits for the device, so a context that gets longer should not do it at every step. */
size_t with_slack(const vk_device& device, size_t bytes) {
    const size_t limit = std::min<size_t>(device->max_buffer_size, device->properties.limits.maxStorageBufferRange);
    if (bytes > limit) throw std::runtime_error("a kernel needs more scratch memory than one Vulkan buffer holds");
    return std::min<size_t>(GGML_PAD(bytes + bytes / 4, 4 << 20), limit);
}

}  // namespace

Pipelines::~Pipelines() {
    for (auto& entry : compiled) ggml_vk_destroy_pipeline(device->device, entry.second);
}

vk_pipeline& Pipelines::get(const Shader& shader, const Constants& constants, size_t buffers, size_t parameter_bytes) {
    vk_pipeline& pipeline = compiled[{&shader, constants}];
    if (pipeline) return pipeline;
    pipeline = std::make_shared<vk_pipeline_struct>();
    pipeline->name = std::string("engine_") + shader.name;
    for (uint32_t constant : constants) pipeline->name += "_" + std::to_string(constant);
    pipeline->parameter_count = buffers;
    pipeline->push_constant_size = parameter_bytes;
    pipeline->wg_denoms = {1, 1, 1};
    ggml_vk_create_pipeline_func(device, pipeline, shader.bytes, shader.words, "main", buffers, {1, 1, 1}, constants,
                                 true, shader.cooperative, shader.cooperative ? constants[1] : 0);
    return pipeline;
}

vk_subbuffer Recorder::buffer(const ggml_tensor* tensor) const {
    vk_subbuffer range = ggml_vk_tensor_subbuffer(backend, tensor, true);
    // Shaders read whole words, and a quantized tensor may end in the middle of one.
    range.size = std::min<size_t>(GGML_PAD(range.size, 4), range.buffer->size - range.offset);
    return range;
}

vk_subbuffer Recorder::reserve(Scratch& scratch, size_t bytes) {
    if (!scratch || ggml_backend_buffer_get_size(scratch.get()) < bytes) {
        // This waits for the commands that may use the old buffer.
        if (scratch) ggml_vk_preallocate_buffers(backend, commands);
        scratch.reset();
        scratch.reset(
            ggml_backend_buft_alloc_buffer(&backend->device->buffer_type, with_slack(backend->device, bytes)));
        if (!scratch) throw std::runtime_error("the device is out of memory for a kernel's scratch");
    }
    return ggml_vk_subbuffer(backend, static_cast<ggml_backend_vk_buffer_context*>(scratch->context)->dev_buffer);
}

vk_subbuffer Recorder::reserve(vk_buffer& buffer, size_t& size, size_t bytes) {
    if (size < bytes) {
        size = with_slack(backend->device, bytes);
        ggml_vk_preallocate_buffers(backend, commands);
    }
    return ggml_vk_subbuffer(backend, buffer);
}

void Recorder::upload(const vk_subbuffer& to, const void* data, size_t bytes) {
    constexpr size_t MAX_UPDATE = 65536;
    for (size_t at = 0; at < bytes; at += MAX_UPDATE) {
        commands->s->buffer->buf.updateBuffer(to.buffer->buffer, to.offset + at, std::min(MAX_UPDATE, bytes - at),
                                              static_cast<const char*>(data) + at);
    }
}

bool is_bindable(const vk_device& device, const ggml_tensor* tensor) {
    const vk::PhysicalDeviceLimits& limits = device->properties.limits;
    return tensor->view_offs % std::max<size_t>(limits.minStorageBufferOffsetAlignment, 16) == 0 &&
           ggml_nbytes(tensor) <= limits.maxStorageBufferRange;
}

uint32_t cooperative_lanes(const vk_device& device, uint32_t preferred) {
    if (!device->coopmat_support || !device->coopmat_support_16x16x16_f32acc ||
        !device->subgroup_require_full_support || !device->subgroup_size_control || !device->subgroup_vote) {
        return 0;
    }
    static const char* const forced = getenv("ENGINE_KERNEL_LANES");
    for (const uint32_t lanes : {forced ? uint32_t(atoi(forced)) : preferred, device->subgroup_size}) {
        const bool offered = device->subgroup_min_size <= lanes && lanes <= device->subgroup_max_size;
        if (offered && (lanes == 32 || lanes == 64)) return lanes;
    }
    return 0;
}

}  // namespace engine

// Pipelines, scratch memory and dispatches, on top of the backend's own.
#pragma once

#include <map>

#include "ggml-cpp.h"
#include "hooks.h"
#include "selection.h"

namespace engine {

struct Shader {
    const char* name;
    const uint32_t* words;
    size_t bytes;
    /** Set if it needs whole subgroups, of the size that its second constant gives. */
    bool cooperative;
};

/** Specialization constants. The first is the workgroup's size. */
using Constants = std::vector<uint32_t>;
using Buffers = std::initializer_list<vk::DescriptorBufferInfo>;

/** A context's pipelines, each compiled when it is first used. */
class Pipelines {
  public:
    explicit Pipelines(vk_device device) : device(std::move(device)) {}
    ~Pipelines();

    vk_pipeline& get(const Shader& shader, const Constants& constants, size_t buffers, size_t parameter_bytes);

  private:
    vk_device device;
    std::map<std::pair<const Shader*, Constants>, vk_pipeline> compiled;
};

/** Device memory that grows when it must, and then loses what it held. */
using Scratch = ggml_backend_buffer_ptr;

struct Recorder {
    ggml_backend_vk_context* backend;
    vk_context& commands;
    Pipelines& pipelines;
    /** Where `grid_of` keeps its tables. */
    Scratch& grids;
    const Selection& selection;

    template <typename Parameters>
    void dispatch(const Shader& shader, const Constants& constants, Buffers buffers, const Parameters& parameters,
                  std::array<uint32_t, 3> workgroups) {
        vk_pipeline& pipeline = pipelines.get(shader, constants, buffers.size(), sizeof(parameters));
        ggml_pipeline_request_descriptor_sets(backend, pipeline, 1);
        ggml_vk_dispatch_pipeline(backend, commands, pipeline, buffers, parameters, workgroups);
    }

    void barrier() { ggml_vk_sync_buffers(backend, commands); }

    vk_subbuffer buffer(const ggml_tensor* tensor) const;

    vk_subbuffer reserve(Scratch& scratch, size_t bytes);

    /** One of the backend's own scratch buffers, with the size that it keeps for it. */
    vk_subbuffer reserve(vk_buffer& buffer, size_t& size, size_t bytes);

    /** The bytes travel with the commands, so a graph that still runs keeps its own. */
    void upload(const vk_subbuffer& to, const void* data, size_t bytes);
};

/** A part of a buffer. `offset` must be a multiple of `BUFFER_ALIGNMENT`. */
inline vk_subbuffer part_of(const vk_subbuffer& whole, size_t offset, size_t bytes) {
    return {whole.buffer, whole.offset + offset, bytes};
}

/** The most that Vulkan lets a device ask for. */
constexpr size_t BUFFER_ALIGNMENT = 256;

/** Whether a shader can bind the tensor from its first byte, and read it 16 bytes at a time. */
bool is_bindable(const vk_device& device, const ggml_tensor* tensor);

/** The size of our largest workgroups. */
inline uint32_t most_threads(const vk_device& device) {
    return std::min(512u, device->properties.limits.maxComputeWorkGroupInvocations);
}

/** A small number, if the driver does not say. */
inline uint32_t compute_units(const vk_device& device) {
    return device->shader_core_count ? device->shader_core_count : 16;
}

/** The variant of a prompt's tiles where none has been measured. */
inline uint32_t default_variant(const vk_device& device) { return device->vendor_id == VK_VENDOR_ID_AMD; }

/** The size of the subgroups that multiply 16 by 16 matrices, or 0 if the device has none. It is `preferred` if the
 * device offers that size, and else the driver's own. */
uint32_t cooperative_lanes(const vk_device& device, uint32_t preferred = 0);

}  // namespace engine

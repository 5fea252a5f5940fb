#include "hooks.h"

#include "attention.h"
#include "hadamard.h"
#include "products.h"
#include "small-products.h"
#include "zaya-steps.h"

namespace engine {
namespace {

/** What our kernels keep for one backend context. */
struct Kernels {
    explicit Kernels(const vk_device& device) : pipelines(device) {}

    Selection selection{};
    Pipelines pipelines;
    Attention attention;
    Products products;
};

/** The backend's own structures have no room for these, and a patch that made room would touch its headers. */
struct Registry {
    std::mutex mutex;
    std::map<size_t, Selection> selections;
    std::map<const ggml_backend_vk_context*, Kernels> kernels;
};

/** Never destroyed, since the devices may be gone before it when the process exits. */
Registry& registry = *new Registry;

/** Of the graph that this thread is recording. */
thread_local Kernels* current = nullptr;

bool can_run_kernels(const vk_device& device) {
    return device->fp16 && device->subgroup_shuffle &&
           (device->subgroup_size_control ? device->subgroup_min_size : device->subgroup_size) >= 8;
}

Selection selection_for(const vk_device& device) {
    const std::lock_guard lock(registry.mutex);
    const auto found = registry.selections.find(device->idx);
    if (found != registry.selections.end()) return found->second;
    return can_run_kernels(device) ? selection_by_environment() : Selection{};
}

bool select_kernels(ggml_backend_dev_t handle, const Selection& selection) {
    const vk_device device = ggml_vk_get_device(static_cast<ggml_backend_vk_device_context*>(handle->context)->device);
    const std::lock_guard lock(registry.mutex);
    registry.selections[device->idx] = can_run_kernels(device) ? selection : Selection{};
    return can_run_kernels(device);
}

/** How many of the next nodes run with this one, or -1 if it is not ours. */
int fused_nodes(const vk_device& device, const Selection& selection, const ggml_cgraph* graph, int index) {
    const ggml_tensor* node = graph->nodes[index];
    if (as_paged_attention(node).layout) {
        const bool rotates = selection.hadamard && Attention::writes_all(node, selection.prompt_attention);
        return rotates ? nodes_to_rotation(device, graph, index) : 0;
    }
    if (Products::takes(device, selection, node)) return Products::takes_next(device, graph, index);
    if (is_small_product(device, selection, node) || is_zaya_step(node)) return 0;
    if (!selection.hadamard) return -1;
    if (is_rotation(device, node)) return 0;
    const int fused = nodes_in_fused_rotation(device, graph, index);
    return fused ? fused : -1;
}

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node) {
    if (is_zaya_step(node)) return selection_for(device).zaya && supports_zaya_step(device, node);
    return as_paged_attention(node).layout && selection_for(device).attention && Attention::supports(device, node);
}

uint64_t flops(const ggml_tensor* node) {
    const BatchLayout* layout = as_paged_attention(node).layout;
    if (!layout) return 0;
    uint64_t pairs = 0;
    for (const Chunk& chunk : layout->chunks) pairs += uint64_t(chunk.tokens) * chunk.cells;
    return 2 * pairs * node->ne[1] * (node->src[1]->ne[0] + node->ne[0]);
}

void begin_graph(ggml_backend_vk_context* backend) {
    const Selection selection = selection_for(backend->device);
    const std::lock_guard lock(registry.mutex);
    current = &registry.kernels.try_emplace(backend, backend->device).first->second;
    current->selection = selection;
    current->attention.begin_graph();
}

bool fuse(ggml_backend_vk_context* backend, const ggml_cgraph* graph, int index, bool* in_place) {
    const int fused = fused_nodes(backend->device, current->selection, graph, index);
    if (fused < 0) return false;
    backend->num_additional_fused_ops = fused;
    // Products and attention have copied their inputs before they write, and the others write what they have read.
    std::fill_n(in_place, fused + 1, true);
    return true;
}

bool record(ggml_backend_vk_context* backend, vk_context& commands, const ggml_cgraph* graph, int index) {
    const Selection& selection = current->selection;
    const ggml_tensor* node = graph->nodes[index];
    // The backend undoes a fusion whose result would overwrite a part of an operand.
    const int fused = backend->num_additional_fused_ops;
    const ggml_tensor* last = fused ? graph->nodes[index + fused] : nullptr;
    Recorder recorder{backend, commands, current->pipelines};
    if (as_paged_attention(node).layout) {
        current->attention.record(recorder, node, selection.prompt_attention, last);
    } else if (Products::takes(backend->device, selection, node)) {
        current->products.record(recorder, node, last);
    } else if (is_small_product(backend->device, selection, node)) {
        record_small_product(recorder, node);
    } else if (is_zaya_step(node)) {
        record_zaya_step(recorder, node);
    } else if (selection.hadamard && is_rotation(backend->device, last ? last : node)) {
        record_rotation(recorder, graph, index, fused);
    } else {
        return false;
    }
    return true;
}

void release(ggml_backend_vk_context* backend) {
    const std::lock_guard lock(registry.mutex);
    registry.kernels.erase(backend);
}

void* exported(const char* name) {
    const SelectKernels select = select_kernels;
    return std::string(name) == "engine_select_kernels" ? reinterpret_cast<void*>(select) : nullptr;
}

}  // namespace engine

#include "kernel-choice.h"

#include "exports.h"
#include "selection.h"
#include "text-rope.h"

namespace engine {
namespace {

Selection portable = selection_by_environment();

/** A drafter can borrow weights from a device that its own context does not use. */
bool can_run(ggml_backend_sched_t scheduler, const ggml_tensor* node, const ggml_tensor* operand) {
    return has_kernel(node, operand) && ggml_backend_get_device(backend_of(scheduler, operand)) == gpu_of(operand);
}

}  // namespace

void select_portable_kernels(const Selection& selection) { portable = selection; }

const Selection& portable_kernels() { return portable; }

ggml_backend_dev_t gpu_of(const ggml_tensor* operand) {
    // A layer on the CPU may lie in host memory that a GPU's backend has pinned.
    if (!operand->buffer || ggml_backend_buffer_is_host(operand->buffer)) return nullptr;
    ggml_backend_dev_t device = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(operand->buffer));
    return device && ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU ? device : nullptr;
}

bool is_on_our_gpu(const ggml_tensor* tensor) { return gpu_of(tensor) && kernel_selector(gpu_of(tensor)); }

bool has_kernel(const ggml_tensor* node, const ggml_tensor* operand) {
    // Another backend may claim every custom operation, so asking is not enough.
    return is_on_our_gpu(operand) && ggml_backend_dev_supports_op(gpu_of(operand), node);
}

ggml_backend_t backend_of(ggml_backend_sched_t scheduler, const ggml_tensor* operand) {
    // The CPU's comes last.
    const int last = ggml_backend_sched_get_n_backends(scheduler) - 1;
    int index = 0;
    while (index < last && ggml_backend_get_device(ggml_backend_sched_get_backend(scheduler, index)) != gpu_of(operand))
        ++index;
    return ggml_backend_sched_get_backend(scheduler, index);
}

bool give_to_kernel(ggml_backend_sched_t scheduler, ggml_tensor* node, const ggml_tensor* operand) {
    if (!can_run(scheduler, node, operand)) return false;
    ggml_backend_sched_set_tensor_backend(scheduler, node, backend_of(scheduler, operand));
    return true;
}

void give_products_to_kernels(ggml_backend_sched_t scheduler, ggml_context* context, ggml_cgraph* graph, bool is_text) {
    if (!graph || ggml_backend_sched_get_n_backends(scheduler) == 1) return;
    const bool fused = fuse_products(
        context, graph,
        {[&](const ggml_tensor* node, const ggml_tensor* weights) { return can_run(scheduler, node, weights); },
         [&](ggml_tensor* node, const ggml_tensor* weights) {
             ggml_backend_sched_set_tensor_backend(scheduler, node, backend_of(scheduler, weights));
         }});
    if (fused && is_text) simplify_text_rope(graph);
}

}  // namespace engine

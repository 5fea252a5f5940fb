#include "kernel-choice.h"

#include "selection.h"

namespace engine {

bool give_to_kernel(ggml_backend_sched_t scheduler, ggml_tensor* node, const ggml_tensor* operand) {
    // A layer on the CPU may lie in host memory that a GPU's backend has pinned.
    if (ggml_backend_buffer_is_host(operand->buffer)) return false;
    ggml_backend_dev_t device = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(operand->buffer));
    // The CPU's kernels compute ggml's own operations, and none of ours.
    if (!device || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU) return false;
    // RPC claims every operation, so asking is not enough.
    if (!kernel_selector(device) || !ggml_backend_dev_supports_op(device, node)) return false;
    for (int i = 0; i < ggml_backend_sched_get_n_backends(scheduler); ++i) {
        ggml_backend_t backend = ggml_backend_sched_get_backend(scheduler, i);
        if (ggml_backend_get_device(backend) != device) continue;
        ggml_backend_sched_set_tensor_backend(scheduler, node, backend);
        return true;
    }
    return false;
}

}  // namespace engine

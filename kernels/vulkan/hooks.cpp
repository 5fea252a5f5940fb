#include "hooks.h"

#include "attention.h"
#include "choice.h"
#include "conversion.h"
#include "delta-layer.h"
#include "graph-times.h"
#include "hadamard.h"
#include "matrix-limit.h"
#include "products.h"
#include "small-products.h"
#include "stream-steps.h"
#include "zaya-steps.h"

namespace engine {
namespace {

/** What our kernels keep for one backend context. */
struct Kernels {
    explicit Kernels(const vk_device& device) : pipelines(device) {}

    std::shared_ptr<const Selection> selection;
    Pipelines pipelines;
    Scratch grids;
    Attention attention;
    GraphTimes times;
};

/** The backend's own structures have no room for these, and a patch that made room would touch its headers. */
struct Registry {
    std::mutex mutex;
    std::map<size_t, std::shared_ptr<const Selection>> selections;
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

std::shared_ptr<const Selection> usable(const vk_device& device, const Selection& selection) {
    return std::make_shared<Selection>(can_run_kernels(device) ? selection : Selection{});
}

std::shared_ptr<const Selection> selection_for(const vk_device& device) {
    const std::lock_guard lock(registry.mutex);
    auto& selection = registry.selections[device->idx];
    if (!selection) selection = usable(device, selection_by_environment());
    return selection;
}

bool select_kernels(ggml_backend_dev_t handle, const Selection& selection) {
    const vk_device device = ggml_vk_get_device(static_cast<ggml_backend_vk_device_context*>(handle->context)->device);
    const std::lock_guard lock(registry.mutex);
    registry.selections[device->idx] = usable(device, selection);
    return can_run_kernels(device);
}

bool is_selected(const Selection& selection, const ggml_tensor* node, const Product& product) {
    if (!has_count(product.choices ? selection.expert_products : selection.dense_products, product.tokens))
        return false;
    const WeightShape shape = shape_of(product.unpack(node).weights[0]);
    return product.tokens <= MAX_SHORT_TOKENS || variant_in(selection.product_variants, shape) != UPSTREAM;
}

/**
 * Whether attention can apply the Hadamard rotation that its parameters ask for. It must be of a block size that a
 * probe has checked. The rotation is done by our shader that merges the pieces, so no chunk of the batch may be left to
 * upstream's attention.
 */
bool can_rotate(const Selection& selection, const ggml_tensor* attention) {
    const int64_t block = as_paged_attention(attention).rotation;
    if (block == 0) return true;
    const bool is_checked = block == VALUES_BLOCK || (block == H32_BLOCK && selection.hadamard);
    return is_checked && (selection.prompt_attention || Attention::gathers_nothing(attention));
}

/** How many of the next nodes run with this one, or -1 if it is not ours. */
int fused_nodes(const vk_device& device, const Selection& selection, const ggml_cgraph* graph, int index) {
    const ggml_tensor* node = graph->nodes[index];
    // A view needs no kernel, and saying so spares the backend its search for fusions.
    if (node->op == GGML_OP_CUSTOM || ggml_op_is_empty(node->op) || is_small_product(device, selection, node)) return 0;
    if (!selection.hadamard) return -1;
    if (is_rotation(device, node)) return 0;
    const int fused = nodes_in_fused_rotation(device, graph, index);
    return fused ? fused : -1;
}

/** Records the node if it is one of these operations. */
template <class... Operations>
bool record_any(Recorder& recorder, const ggml_tensor* node) {
    const auto record_if = [&](const auto& parameters) {
        if (parameters) record(recorder, node, *parameters);
        return parameters.has_value();
    };
    return (record_if(parameters_of<Operations>(node)) || ...);
}

/** A custom operation's name in the output of `GGML_VK_PERF_LOGGER`. */
const char* label_of(const ggml_tensor* node) {
    if (parameters_of<DeltaNet>(node)) return "delta net";
    if (parameters_of<Conversion>(node)) return "conversion";
    if (parameters_of<Routes>(node)) return "routes";
    if (parameters_of<RotatedStore>(node)) return "rotated store";
    if (parameters_of<Choice>(node)) return "choice";
    if (parameters_of<StreamStep>(node)) return "streams";
    if (as_paged_attention(node).layout) return "attention";
    const auto product = parameters_of<Product>(node);
    if (!product) return nullptr;
    const ProductOperands operands = product->unpack(node);
    std::string label =
        std::string(product->choices ? "experts " : "product ") + ggml_type_name(operands.weights[0]->type);
    for (uint32_t i = 0; i < operands.matrices(); ++i) label += " m=" + std::to_string(operands.weights[i]->ne[1]);
    label += " n=" + std::to_string(product->tokens) + " k=" + std::to_string(operands.weights[0]->ne[0]);
    static thread_local std::set<std::string> labels;
    return labels.insert(label).first->c_str();
}

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node) {
    if (const auto product = parameters_of<Product>(node)) {
        return is_selected(*selection_for(device), node, *product) && supports(device, node, *product);
    }
    if (const auto conversion = parameters_of<Conversion>(node)) return supports(device, node, *conversion);
    if (parameters_of<Routes>(node)) return true;
    if (const auto store = parameters_of<RotatedStore>(node))
        return selection_for(device)->attention && supports(device, node, *store);
    if (const auto loop = parameters_of<MatrixLoop>(node)) return supports(device, node, *loop);
    if (const auto layer = parameters_of<DeltaNet>(node))
        return selection_for(device)->delta_net && supports(device, node, *layer);
    if (is_zaya_step(node)) return selection_for(device)->zaya && supports_zaya_step(device, node);
    if (const auto step = parameters_of<StreamStep>(node))
        return selection_for(device)->streams && supports(device, node, *step);
    if (const auto choice = parameters_of<Choice>(node))
        return selection_for(device)->sparse_attention && supports(device, node, *choice);
    if (!as_paged_attention(node).layout) return false;
    const auto selection = selection_for(device);
    return (lists_of(node) ? selection->sparse_attention : selection->attention) && can_rotate(*selection, node) &&
           Attention::supports(device, node);
}

uint64_t flops(const ggml_tensor* node) {
    if (const auto product = parameters_of<Product>(node)) {
        uint64_t weights = 0;
        for (const ggml_tensor* matrix : product->unpack(node).weights)
            weights += matrix ? matrix->ne[0] * matrix->ne[1] : 0;
        return 2 * weights * product->columns();
    }
    if (const auto choice = parameters_of<Choice>(node); choice && choice->needs_scores()) {
        return 2 * uint64_t(choice->most_blocks) * ggml_nelements(ChoiceOperands::of(node).queries);
    }
    const BatchLayout* layout = as_paged_attention(node).layout;
    if (!layout) return 0;
    uint64_t pairs = 0;
    for (const Chunk& chunk : layout->chunks) pairs += uint64_t(chunk.tokens) * chunk.cells;
    return 2 * pairs * node->ne[1] * (node->src[1]->ne[0] + node->ne[0]);
}

void note(ggml_backend_vk_context* backend, Moment moment) {
    const bool begins = moment == Moment::GRAPH_BEGUN;
    if (!begins && !GraphTimes::is_wanted()) return;
    const auto selection = selection_for(backend->device);
    const std::lock_guard lock(registry.mutex);
    Kernels& kernels = registry.kernels.try_emplace(backend, backend->device).first->second;
    kernels.times.note(backend, moment);
    if (!begins) return;
    current = &kernels;
    current->selection = selection;
    current->attention.begin_graph();
}

bool fuse(ggml_backend_vk_context* backend, const ggml_cgraph* graph, int index, bool* in_place, const char*& label) {
    if (vk_perf_logger_enabled) label = label_of(graph->nodes[index]);
    const int fused = fused_nodes(backend->device, *current->selection, graph, index);
    if (fused < 0) return false;
    backend->num_additional_fused_ops = fused;
    // A thread of these kernels overwrites only values that it has read, so a result may share its operand's memory.
    std::fill_n(in_place, fused + 1, true);
    return true;
}

bool record(ggml_backend_vk_context* backend, vk_context& commands, const ggml_cgraph* graph, int index) {
    const Selection& selection = *current->selection;
    const ggml_tensor* node = graph->nodes[index];
    // The backend undoes a fusion whose result would overwrite a part of an operand.
    const int fused = backend->num_additional_fused_ops;
    Recorder recorder{backend, commands, current->pipelines, current->grids, selection};
    if (record_any<Product, Conversion, DeltaNet, Routes, RotatedStore, MatrixLoop, Choice, StreamStep>(recorder, node))
        return true;
    if (as_paged_attention(node).layout) {
        current->attention.record(recorder, node, selection.prompt_attention);
    } else if (is_small_product(backend->device, selection, node)) {
        record_small_product(recorder, node);
    } else if (is_zaya_step(node)) {
        record_zaya_step(recorder, node);
    } else if (selection.hadamard && is_rotation(backend->device, graph->nodes[index + fused])) {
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

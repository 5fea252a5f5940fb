#include "expert-steps.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "custom-operation.h"

namespace engine {
namespace {

/** Its operand is the router's choices. Its result says where each of those experts lies in the products' weights. */
struct ExpertStep {
    static constexpr uint64_t TAG = 0x73747265707865;
    ExpertLayer* layer;
    bool is_streamed;
    /** The layer that the graph streams next, if any. */
    ExpertLayer* next;
};

/** A step that reads nothing ends within this time, which is less than waking a thread would take. */
constexpr std::chrono::microseconds BRIEF{30};

/** A node's read of one of the experts' tensors. */
struct Use {
    ggml_tensor** tensor;
    ggml_tensor** choices;
};

/** Where a node would have a tensor of experts, if it is one of those with which llama.cpp applies experts. */
std::optional<Use> use_in(ggml_tensor* node) {
    ggml_tensor** sources = node->src;
    if (node->op == GGML_OP_MUL_MAT_ID) return Use{&sources[0], &sources[2]};
    if (node->op == GGML_OP_ADD_ID) return Use{&sources[1], &sources[2]};
    // The scales are reshaped and repeated for each token before the chosen ones are picked.
    const bool picks_scales = node->op == GGML_OP_GET_ROWS && sources[0]->op == GGML_OP_REPEAT &&
                              sources[0]->src[0]->op == GGML_OP_RESHAPE && sources[0]->ne[0] == 1;
    if (picks_scales) return Use{&sources[0]->src[0]->src[0], &sources[1]};
    return {};
}

/** Fits the reshape and the repetition that lead to `picked` to the scales that they now read. */
void refit_scales(ggml_tensor* picked) {
    ggml_tensor *repeated = picked->src[0], *reshaped = repeated->src[0], *scales = reshaped->src[0];
    reshaped->view_src = scales;
    reshaped->data = scales->data;
    resize_axis(*reshaped, 1, scales->ne[0]);
    resize_axis(*repeated, 1, scales->ne[0]);
}

/** Adds a node whose operands are all in the graph, so that it runs just before the node at `index`. */
void insert_before(ggml_cgraph* graph, int index, ggml_tensor* node) {
    const bool is_computed = ggml_graph_node(graph, index)->flags & GGML_TENSOR_FLAG_COMPUTE;
    (is_computed ? ggml_build_forward_expand : ggml_build_forward_order)(graph, node);
    ggml_tensor **nodes = ggml_graph_nodes(graph), **end = nodes + ggml_graph_n_nodes(graph);
    std::rotate(nodes + index, end - 1, end);
}

/** llama.cpp may mark a choice as skipped. Any other choice that names no expert is skipped too. */
std::vector<int32_t> choices_in(const ggml_tensor* tensor, int32_t experts) {
    std::vector<int32_t> choices;
    for (int64_t token = 0; token < tensor->ne[1]; ++token) {
        for (int64_t choice = 0; choice < tensor->ne[0]; ++choice) {
            const char* at = static_cast<const char*>(tensor->data) + token * tensor->nb[1] + choice * tensor->nb[0];
            const int32_t expert = *reinterpret_cast<const int32_t*>(at);
            choices.push_back(expert >= 0 && expert < experts ? expert : Residents::NONE);
        }
    }
    return choices;
}

}  // namespace

ExpertSteps::ExpertSteps(ExpertCache& cache) : cache(cache) {
    for (ExpertLayer& layer : cache.layers()) {
        for (size_t part = 0; part < layer.parts.size(); ++part) places[layer.parts[part].original] = {&layer, part};
    }
}

void ExpertSteps::add_to(ggml_cgraph* graph, ggml_context* context, ggml_backend_sched_t scheduler) {
    // The CPU's backend comes last.
    ggml_backend_t cpu = ggml_backend_sched_get_backend(scheduler, ggml_backend_sched_get_n_backends(scheduler) - 1);
    ggml_tensor* node = nullptr;
    ExpertStep step{};
    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
        ggml_tensor* user = ggml_graph_node(graph, index);
        const std::optional<Use> use = use_in(user);
        const auto found = use ? places.find(*use->tensor) : places.end();
        if (found == places.end()) continue;
        const auto [layer, part] = found->second;
        ggml_tensor* choices = *use->choices;

        // A step serves the nodes that follow it, up to the first for another layer or for other choices.
        if (step.layer != layer || node->src[0] != choices) {
            const bool is_streamed = std::min<int64_t>(ggml_nelements(choices), layer->experts()) > cache.places();
            if (step.is_streamed && is_streamed) set_parameters(node, ExpertStep{step.layer, true, layer});
            step = {layer, is_streamed, nullptr};
            node = ggml_custom_4d(context, GGML_TYPE_I32, choices->ne[0], choices->ne[1], 1, 1, &choices, 1, compute, 1,
                                  this);
            set_parameters(node, step);
            ggml_backend_sched_set_tensor_backend(scheduler, node, cpu);
            insert_before(graph, index++, node);
        }
        *use->choices = node;
        *use->tensor = (step.is_streamed ? layer->streamed : layer->kept)[part];
        ggml_build_forward_expand(graph, *use->tensor);
        if (user->op == GGML_OP_GET_ROWS) refit_scales(user);
    }

    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
        for (const ggml_tensor* source : ggml_graph_node(graph, index)->src) {
            if (!source || !places.count(source)) continue;
            throw std::runtime_error(std::string("this architecture needs all of ") + source->name +
                                     " in memory, so it cannot run with an expert cache");
        }
    }
}

std::string ExpertSteps::take_failure() { return std::exchange(failure, ""); }

/**
 * ggml calls this on each of its threads. The idle ones sleep here, since at ggml's own barrier they would spin on the
 * cores that the readers need.
 */
void ExpertSteps::compute(ggml_tensor* node, int thread, int threads, void* steps) {
    ExpertSteps& self = *static_cast<ExpertSteps*>(steps);
    if (thread != 0) return self.await_pass();
    self.run(node);
    const std::lock_guard lock(self.mutex);
    self.passes += threads - 1;
    self.has_passes.notify_all();
}

void ExpertSteps::await_pass() {
    const auto sleep_at = std::chrono::steady_clock::now() + BRIEF;
    while (passes == 0 && std::chrono::steady_clock::now() < sleep_at) continue;
    if (passes == 0) {
        std::unique_lock lock(mutex);
        has_passes.wait(lock, [&] { return passes > 0; });
    }
    --passes;
}

void ExpertSteps::run(ggml_tensor* node) {
    const ExpertStep step = *parameters_of<ExpertStep>(node);
    std::vector<int32_t> choices = choices_in(node->src[0], step.layer->experts());
    try {
        if (failure.empty() && step.is_streamed) cache.stream(*step.layer, choices, node->ne[1], step.next);
        if (failure.empty() && !step.is_streamed) cache.keep(*step.layer, choices, node->ne[1]);
    } catch (const std::exception& error) {
        failure = error.what();
    }
    // After a failure the graph still runs to its end, so it needs places that exist. Its result is thrown away.
    if (!failure.empty()) {
        for (size_t i = 0; i < choices.size(); ++i) choices[i] = i % node->ne[0];
    }
    std::copy(choices.begin(), choices.end(), static_cast<int32_t*>(node->data));
}

}  // namespace engine

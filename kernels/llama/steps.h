#pragma once

#include "kernel-choice.h"
#include "llama-graph.h"
#include "step.h"

namespace engine {

/** Builds a model's steps, each with our kernel if the device of its weights has that. */
inline StepBuilder step_builder(const llm_graph_context& graph) {
    return {
        graph.ctx0,
        [&graph](ggml_tensor* node, const ggml_tensor* weight) { return give_to_kernel(graph.sched, node, weight); },
        [&graph](ggml_tensor* weight, ggml_tensor* input) { return graph.build_lora_mm(weight, input); },
        graph.hparams.f_norm_rms_eps};
}

}  // namespace engine

#pragma once

#include <memory>

#include "batch.h"
#include "llama.h"
#include "model.h"
#include "thread_pool.h"

namespace engine {

struct Context {
    Context(const Model& model, int sampling_threads) : model(model), sampling(sampling_threads) {}

    const Model& model;
    // Declared before `llama`, which uses it, so that it is freed after.
    std::unique_ptr<ggml_threadpool, void (*)(ggml_threadpool*)> cpu_threads{nullptr, nullptr};
    std::unique_ptr<llama_context, void (*)(llama_context*)> llama{nullptr, llama_free};
    // What `llama` was created with, for a drafter's context to follow.
    llama_context_params params{};
    // The latest batch, which a drafter reads after each step.
    Batch batch;
    ThreadPool sampling;

    llama_memory_t memory() const { return llama_get_memory(llama.get()); }
};

}  // namespace engine

// The step between a layer's router and its products, which brings the chosen experts into memory.
#pragma once

#include <unordered_map>

#include "expert-cache.h"

namespace engine {

class ExpertSteps {
  public:
    explicit ExpertSteps(ExpertCache& cache);

    /**
     * Makes a graph read its experts from the cache, and adds the steps. Throws if the graph uses them in a way that is
     * not known here. The new tensors are made in `context`.
     */
    void add_to(ggml_cgraph* graph, ggml_context* context, ggml_backend_sched_t scheduler);

    /** Why a step has failed since the last call, or nothing. An operation of ggml cannot stop its graph. */
    std::string take_failure();

  private:
    /** Where one of the model's tensors is in the cache. */
    struct Place {
        ExpertLayer* layer;
        size_t part;
    };

    ExpertCache& cache;
    std::unordered_map<const ggml_tensor*, Place> places;
    std::string failure;

    /** The threads that may leave the step that is running. */
    std::atomic<int> passes{0};
    std::mutex mutex;
    std::condition_variable has_passes;

    static void compute(ggml_tensor* node, int thread, int threads, void* steps);
    void run(ggml_tensor* node);
    void await_pass();
};

}  // namespace engine

#pragma once

#include <functional>
#include <list>

#include "ggml-cpp.h"
#include "llama-graph.h"

namespace engine {

/**
 * The graphs of a GPU context's earlier batches, ready to run again. llama.cpp keeps one, and takes milliseconds to
 * build another whenever the number of tokens changes, as it does with each length of draft.
 *
 * Each graph has a scheduler of its own, which holds its splits. They all share one allocator and its buffers.
 */
class GraphCache {
  public:
    using Suits = std::function<bool(llm_graph_result&)>;

    /**
     * Puts the context's `scheduler` and its graph, `active`, aside. In their place come those of a graph that suits
     * the next batch, and the result is true, or else a scheduler that is free for a new graph.
     */
    bool exchange(ggml_backend_sched_ptr& scheduler, llm_graph_result_ptr& active, llm_graph_result_ptr& next,
                  const Suits& suits);

    void clear() { kept.clear(); }

  private:
    struct Kept {
        ggml_backend_sched_ptr scheduler;
        llm_graph_result_ptr graph;
        /** Of the allocator's buffers when the graph was placed in them. */
        uint64_t generation;
    };

    /** The most recently used first. */
    std::list<Kept> kept;
};

}  // namespace engine

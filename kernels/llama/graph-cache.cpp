#include "graph-cache.h"

#include <algorithm>

// Patch 0018 adds these to ggml.
extern "C" {
GGML_API ggml_backend_sched_t ggml_backend_sched_new_sibling(ggml_backend_sched_t scheduler, size_t graph_size);
GGML_API uint64_t ggml_backend_sched_get_generation(ggml_backend_sched_t scheduler);
}

namespace engine {
namespace {

/** A graph of a large model takes a few MB of RAM. */
constexpr size_t MOST_GRAPHS = 32;

}  // namespace

bool GraphCache::exchange(ggml_backend_sched_ptr& scheduler, llm_graph_result_ptr& active, llm_graph_result_ptr& next,
                          const Suits& suits) {
    // The next graph's inputs may lie where this one has yet to read its own.
    ggml_backend_sched_synchronize(scheduler.get());
    const uint64_t generation = ggml_backend_sched_get_generation(scheduler.get());
    kept.remove_if([&](const Kept& each) { return each.generation != generation; });
    const auto found = std::find_if(kept.begin(), kept.end(), [&](const Kept& each) { return suits(*each.graph); });
    const bool is_ready = found != kept.end();

    Kept taken;
    if (is_ready || kept.size() == MOST_GRAPHS) {
        const auto place = is_ready ? found : std::prev(kept.end());
        taken = std::move(*place);
        kept.erase(place);
    } else {
        taken.scheduler.reset(ggml_backend_sched_new_sibling(scheduler.get(), active->get_max_nodes()));
    }
    kept.push_front({std::move(scheduler), std::move(active), generation});
    scheduler = std::move(taken.scheduler);
    next = std::move(taken.graph);
    return is_ready;
}

}  // namespace engine

#include "graph-times.h"

namespace engine {

bool GraphTimes::is_wanted() {
    static const bool wanted = getenv("ENGINE_GRAPH_TIMES") != nullptr;
    return wanted;
}

void GraphTimes::note(const ggml_backend_vk_context* backend, Moment moment) {
    if (!is_wanted()) return;
    const Clock::time_point now = Clock::now();
    const auto microseconds = [](Clock::duration time) {
        return std::chrono::duration<double, std::micro>(time).count();
    };
    switch (moment) {
        case Moment::GRAPH_BEGUN:
            began = now;
            idle = {};
            // Each dispatch takes the next of the backend's descriptor sets.
            first_dispatch = backend->descriptor_set_idx;
            break;
        case Moment::SUBMITTED:
            idle += now - idle_since.value_or(now);
            idle_since.reset();
            break;
        case Moment::GRAPH_RECORDED:
            fprintf(stderr, "graph: %u dispatches, recorded in %.0f us, after the device idled for %.0f us\n",
                    backend->descriptor_set_idx - first_dispatch, microseconds(now - began), microseconds(idle));
            break;
        case Moment::DEVICE_DONE:
            idle_since = idle_since.value_or(now);
    }
}

}  // namespace engine

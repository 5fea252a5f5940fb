#pragma once

#include <chrono>
#include <optional>

#include "hooks.h"

namespace engine {

/** With `ENGINE_GRAPH_TIMES=1`, prints each graph's dispatches and how long the device waited for them. */
class GraphTimes {
  public:
    static bool is_wanted();

    void note(const ggml_backend_vk_context* backend, Moment moment);

  private:
    using Clock = std::chrono::steady_clock;

    /** Since when the device has had no work, if it has none. */
    std::optional<Clock::time_point> idle_since;
    Clock::time_point began;
    Clock::duration idle{};
    uint32_t first_dispatch = 0;
};

}  // namespace engine

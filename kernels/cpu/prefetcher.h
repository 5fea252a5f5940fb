#pragma once

#include <immintrin.h>

#include "work.h"

namespace engine {

/** Asks for a stretch of memory a few lines at a time. Asked for at once, they would stall the arithmetic. */
class Prefetcher {
  public:
    Prefetcher(const char* start, size_t bytes, int64_t steps)
        : next_(start), due_(start), bytes_a_step_(divide_up(bytes, steps)) {}

    void step() {
        for (due_ += bytes_a_step_; next_ < due_; next_ += CACHE_LINE) _mm_prefetch(next_, _MM_HINT_T1);
    }

  private:
    const char* next_;
    const char* due_;
    size_t bytes_a_step_;
};

}  // namespace engine

// Moves experts from the file into memory, and from one place in a device's memory to another.
#pragma once

#include "expert-memory.h"
#include "readers.h"

namespace engine {

/** Each transfer starts at once, and is sure to be complete only after `finish`. */
class Transfers {
  public:
    /** `largest_part` is the bytes of the largest part of any expert. */
    explicit Transfers(size_t largest_part) : readers(largest_part) {}

    /** Reads one part of an expert to a place in `to`. Another thread calls `done` once it is there. */
    void read(const ExpertPart& part, int32_t expert, ggml_tensor* to, int32_t place, std::function<void()> done = {});

    void copy(const ExpertPart& part, const ggml_tensor* from, int32_t source, ggml_tensor* to, int32_t place);

    /** Throws if a read has failed. */
    void finish();

    /** Drops the reads that have not started, and waits for the others. */
    void cancel() { readers.cancel(); }

  private:
    /** A backend of our own for each GPU, which gathers many copies into one submission. */
    std::map<ggml_backend_dev_t, ggml_backend_ptr> backends;
    Readers readers;
};

}  // namespace engine

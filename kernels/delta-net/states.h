#pragma once

#include "ledger.h"
#include "llama-io.h"
#include "llama-memory.h"
#include "llama-model.h"

namespace engine {

/** The tensors in which a model's delta-net layers keep their sequences' states. */
class DeltaStates {
  public:
    DeltaStates(const llama_model& model, const llama_cparams& cparams, bool no_alloc);

    static DeltaSizes sizes_of(const llama_model& model);

    /** Whether the device of each delta-net layer has a kernel for it. */
    bool has_kernels() const;

    Ledger ledger;
    /** What the layers' nodes compute next. */
    DeltaBatch batch;

    /** A layer's node. `products` has the operands that come from the layer's input. */
    ggml_tensor* node(ggml_context* context, int layer, DeltaOperands products) const;

    /** Replays all logged tokens now, on the scheduler's backends. */
    void settle(ggml_backend_sched_t scheduler);

    /** These use the format of llama.cpp's recurrent memory, so that a state can move between the two. */
    void write(llama_io_write_i& io, llama_seq_id sequence) const;
    void read(llama_io_read_i& io, llama_seq_id sequence);

    std::map<ggml_backend_buffer_type_t, size_t> memory_breakdown() const { return buffers.memory_breakdown(); }

  private:
    struct Stored {
        ggml_tensor *states, *inputs;
    };

    /** One layer's history or state, as a part of a saved sequence. */
    struct Part {
        ggml_tensor* tensor;
        size_t offset;
        uint64_t bytes;
    };

    const llama_model& model;
    const DeltaSizes sizes;
    llama_memory_bufs buffers;
    /** By layer. */
    std::map<int, Stored> layers;

    std::vector<Part> parts_of(uint16_t history) const;
    ggml_tensor* replaying_node(ggml_context* context, int layer) const;
};

}  // namespace engine

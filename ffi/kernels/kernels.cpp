#include "kernels.h"

#include <algorithm>
#include <chrono>

#include "ggml-alloc.h"
#include "operations.h"
#include "selection.h"

using namespace engine;

namespace {

ggml_backend_dev_t device_named(const char* name) {
    const ggml_backend_dev_t device = ggml_backend_dev_by_name(name);
    if (device == nullptr) throw std::runtime_error(std::string("there is no device ") + name);
    return device;
}

Selection selection_of(const Json& chosen) {
    const auto bits = [&](const char* key) {
        uint32_t mask = 0;
        for (const uint32_t tokens : chosen.at(key)) mask |= 1u << (tokens - 1) % MAX_PRODUCT_TOKENS;
        return mask;
    };
    return {chosen.at("attention"), chosen.at("promptAttention"), chosen.at("hadamard"),
            chosen.at("zaya"),      bits("denseProducts"),        bits("expertProducts")};
}

// An operation on a device, with the kernels of one selection.
class Computation {
  public:
    Computation(ggml_backend_dev_t device, const Json& operation, const Selection& selection)
        : backend_(ggml_backend_dev_init(device, nullptr)),
          selection_(selection),
          copies_(operation.value("copies", 1)),
          operands_(operation.value("seed", 1), copies_),
          graph_(ggml_new_graph(operands_.context())) {
        if (!backend_) throw std::runtime_error(std::string(ggml_backend_dev_name(device)) + " does not start");
        // Copies with operands of their own are too large for the device's caches, as a model's layers are.
        for (int copy = 0; copy < copies_; ++copy) {
            operands_.start_copy();
            results_.push_back(build_operation(operands_, operation, selection));
            ggml_build_forward_expand(graph_, results_.back());
        }
    }

    bool is_supported() const {
        select();
        ggml_tensor** nodes = ggml_graph_nodes(graph_);
        return std::all_of(nodes, nodes + ggml_graph_n_nodes(graph_),
                           [&](const ggml_tensor* node) { return ggml_backend_supports_op(backend_.get(), node); });
    }

    void allocate() {
        memory_.reset(ggml_backend_alloc_ctx_tensors(operands_.context(), backend_.get()));
        if (!memory_) throw std::runtime_error(std::string(ggml_backend_name(backend_.get())) + " is out of memory");
        operands_.upload();
        // With one place for their results, the copies wait for each other, as layers do.
        for (ggml_tensor* result : results_) {
            result->buffer = results_[0]->buffer;
            result->data = results_[0]->data;
        }
    }

    void run() {
        select();
        const auto start = std::chrono::steady_clock::now();
        if (ggml_backend_graph_compute(backend_.get(), graph_) != GGML_STATUS_SUCCESS) {
            throw std::runtime_error("computing failed");
        }
        seconds_.push_back(std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count() / copies_);
    }

    // The quartiles of its time, and then the result.
    void append_to(std::vector<float>& values) {
        std::sort(seconds_.begin(), seconds_.end());
        for (const size_t quarter : {1, 2, 3}) values.push_back(seconds_[(seconds_.size() - 1) * quarter / 4]);
        const size_t start = values.size();
        values.resize(start + ggml_nelements(results_[0]));
        ggml_backend_tensor_get(results_[0], &values[start], 0, ggml_nbytes(results_[0]));
    }

  private:
    void select() const {
        const ggml_backend_dev_t device = ggml_backend_get_device(backend_.get());
        if (const SelectKernels select = kernel_selector(device)) select(device, selection_);
    }

    ggml_backend_ptr backend_;
    Selection selection_;
    int copies_;
    Operands operands_;
    ggml_cgraph* graph_;
    std::vector<ggml_tensor*> results_;
    ggml_backend_buffer_ptr memory_;
    std::vector<float> seconds_;
};

}  // namespace

int32_t engine_kernels_select(const char* name, const char* selection) {
    return guarded([&] {
        const ggml_backend_dev_t device = device_named(name);
        const SelectKernels select = kernel_selector(device);
        if (select && select(device, selection_of(Json::parse(selection)))) reply("y");
    });
}

int32_t engine_kernels_run(const char* device, const char* description, const char* selections) {
    return guarded([&] {
        const Json operation = Json::parse(description);
        std::deque<Computation> computations;
        for (const Json& selection : Json::parse(selections)) {
            if (!computations.emplace_back(device_named(device), operation, selection_of(selection)).is_supported())
                return;
        }
        for (Computation& computation : computations) computation.allocate();
        // They take turns, since a GPU's clock can change severalfold from one moment to the next.
        for (int run = 0; run <= operation.value("timedRuns", 0); ++run) {
            for (Computation& computation : computations) computation.run();
        }
        std::vector<float> values;
        for (Computation& computation : computations) computation.append_to(values);
        reply(values);
    });
}

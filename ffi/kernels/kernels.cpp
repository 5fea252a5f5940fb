#include "kernels.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/context.h"
#include "exports.h"
#include "ggml-alloc.h"
#include "operations.h"
#include "selection.h"

using namespace engine;

namespace {

// An idle GPU lowers its clock to about a fifth, and raises it again after this much work.
constexpr std::chrono::milliseconds CLOCK_RISE{200};

ggml_backend_dev_t device_named(const char* name) {
    const ggml_backend_dev_t device = ggml_backend_dev_by_name(name);
    if (device == nullptr) throw std::runtime_error(std::string("there is no device ") + name);
    return device;
}

template <class Function>
Function function_of(ggml_backend_dev_t device, const char* name) {
    return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

Selection selection_of(const Json& chosen) {
    const auto bits = [&](const char* key) {
        TokenCounts counts;
        for (const uint32_t tokens : chosen.at(key)) counts.set(tokens - 1);
        return counts;
    };
    Selection selection{chosen.at("attention"),
                        chosen.at("promptAttention"),
                        chosen.at("hadamard"),
                        chosen.at("zaya"),
                        chosen.at("deltaNet"),
                        chosen.at("sparseAttention"),
                        chosen.at("streams"),
                        bits("denseProducts"),
                        bits("expertProducts"),
                        {},
                        {}};
    for (const Json& each : chosen.at("productVariants")) {
        const WeightShape shape{type_named(each.at("type")), each.at("width"), each.at("rows"), each.at("experts")};
        selection.product_variants[shape] = std::min(each.at("variant").get<uint32_t>(), UPSTREAM);
    }
    for (const Json& each : chosen.at("attentionVariants")) {
        selection.attention_variants[each.at("keySize")] = std::min(each.at("variant").get<uint32_t>(), VARIANTS - 1);
    }
    return selection;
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
        const bool on_cpu = ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
        // On the CPU only the delta net and sparse attention change the graph. Its other kernels compute ggml's own
        // operations.
        Selection operations = on_cpu ? Selection{} : selection;
        operations.delta_net = selection.delta_net;
        operations.sparse_attention = selection.sparse_attention;
        // Each copy has its own operands, so that together they overflow the device's caches, as a model's layers do.
        for (int copy = 0; copy < copies_; ++copy) {
            operands_.start_copy();
            results_.push_back(build_operation(operands_, operation, operations));
            for (ggml_tensor* effect : std::exchange(operands_.effects, {})) ggml_build_forward_expand(graph_, effect);
            ggml_build_forward_expand(graph_, results_.back());
        }
        select();
        const auto has_kernel = [&](const ggml_tensor* node, const ggml_tensor*) {
            return !on_cpu && ggml_backend_supports_op(backend_.get(), node);
        };
        fuse_products(operands_.context(), graph_, {has_kernel, [](ggml_tensor*, const ggml_tensor*) {}});
        if (on_cpu && operation.value("repacked", false)) repack_weights(device);
        if (on_cpu && operation.contains("threads")) {
            function_of<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")(backend_.get(),
                                                                                            operation.at("threads"));
        }
    }

    bool is_supported() const {
        select();
        ggml_tensor** nodes = ggml_graph_nodes(graph_);
        return std::all_of(nodes, nodes + ggml_graph_n_nodes(graph_),
                           [&](const ggml_tensor* node) { return ggml_backend_supports_op(backend_.get(), node); });
    }

    void allocate() {
        // As in a model, the results between the operands and the last one share their memory.
        memory_.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_.get())));
        if (!ggml_gallocr_alloc_graph(memory_.get(), graph_)) {
            throw std::runtime_error(std::string(ggml_backend_name(backend_.get())) + " is out of memory");
        }
        operands_.upload();
        // All copies write to the same memory, which makes each wait for the one before, as a model's layers do.
        const auto owner = [](ggml_tensor* result) { return result->view_src ? result->view_src : result; };
        for (ggml_tensor* result : results_) {
            owner(result)->buffer = result->buffer = results_[0]->buffer;
            owner(result)->data = owner(results_[0])->data;
        }
    }

    void run() {
        select();
        if (ggml_backend_graph_compute(backend_.get(), graph_) != GGML_STATUS_SUCCESS) {
            throw std::runtime_error("computing failed");
        }
    }

    void time() {
        const auto start = std::chrono::steady_clock::now();
        run();
        seconds_.push_back(std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count() / copies_);
    }

    // Appends the three quartiles of the timed runs, which are 0 if there were none, and then the result.
    void append_to(std::vector<float>& values) {
        if (seconds_.empty()) seconds_.push_back(0);
        std::sort(seconds_.begin(), seconds_.end());
        for (const size_t quarter : {1, 2, 3}) values.push_back(seconds_[(seconds_.size() - 1) * quarter / 4]);
        const size_t start = values.size();
        values.resize(start + ggml_nelements(results_[0]));
        ggml_backend_tensor_get(results_[0], &values[start], 0, ggml_nbytes(results_[0]));
    }

  private:
    // Rearranges the weights for the CPU, as llama.cpp does when it loads a model.
    void repack_weights(ggml_backend_dev_t cpu) {
        ggml_backend_buffer_type_t* type =
            function_of<ggml_backend_dev_get_extra_bufts_t>(cpu, "ggml_backend_dev_get_extra_bufts")(cpu);
        while (*type && std::string(ggml_backend_buft_name(*type)) != "CPU_REPACK") ++type;
        if (!*type) throw std::runtime_error("the CPU repacks no weights");
        for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i) {
            const ggml_tensor* node = ggml_graph_node(graph_, i);
            if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) continue;
            ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(*type, ggml_nbytes(node->src[0]));
            repacked_.emplace_back(buffer);
            ggml_backend_tensor_alloc(buffer, node->src[0], ggml_backend_buffer_get_base(buffer));
        }
    }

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
    ggml_gallocr_ptr memory_;
    std::vector<ggml_backend_buffer_ptr> repacked_;
    std::vector<float> seconds_;
};

}  // namespace

int32_t engine_kernels_select(const char* name, const char* selection) {
    return guarded([&] {
        const ggml_backend_dev_t device = device_named(name);
        const SelectKernels select = kernel_selector(device);
        const Selection chosen = selection_of(Json::parse(selection));
        if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU) select_portable_kernels(chosen);
        if (select && select(device, chosen)) reply("y");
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
        for (Computation& computation : computations) computation.run();
        const int timed_runs = operation.value("timedRuns", 0);
        const auto warm_at = std::chrono::steady_clock::now() + CLOCK_RISE;
        while (timed_runs > 0 && std::chrono::steady_clock::now() < warm_at) computations.front().run();
        // The selections take turns, since a GPU's clock can change severalfold from one moment to the next.
        for (int run = 0; run < timed_runs; ++run) {
            for (Computation& computation : computations) computation.time();
        }
        std::vector<float> values;
        for (Computation& computation : computations) computation.append_to(values);
        reply(values);
    });
}

void engine_kernels_limit_drafts(int32_t start, int32_t end) { limit_draft_vocabulary({start, end}); }

int32_t engine_kernels_read_ahead(Context* context, const int32_t* tokens, int32_t count) {
    return guarded([&] { read_ngrams_ahead(context->llama.get(), tokens, count); });
}

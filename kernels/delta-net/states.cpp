#include "states.h"

#include <stdexcept>

#include "exports.h"
#include "kernel-choice.h"
#include "pooled-cache.h"
#include "state-io.h"

namespace engine {
namespace {

ggml_context_ptr context_for(size_t tensors) {
    return ggml_context_ptr(ggml_init({tensors * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true}));
}

}  // namespace

DeltaSizes DeltaStates::sizes_of(const llama_model& model) {
    const llama_hparams& hparams = model.hparams;
    return {uint16_t(hparams.ssm_d_state), uint16_t(hparams.ssm_n_group), uint16_t(hparams.ssm_dt_rank),
            model.arch == LLM_ARCH_QWEN4EXP};
}

DeltaStates::DeltaStates(const llama_model& model, const llama_cparams& cparams, bool no_alloc)
    : ledger(cparams.n_seq_max, cparams.n_rs_seq, most_batch_drafts(cparams)),
      model(model),
      sizes(sizes_of(model)),
      buffers(no_alloc) {
    std::map<ggml_backend_buffer_type_t, ggml_context_ptr> contexts;
    for (uint32_t layer = 0; layer < model.hparams.n_layer(); ++layer) {
        if (!model.hparams.is_recr(layer)) continue;
        ggml_context_ptr& context = contexts[ggml_backend_dev_buffer_type(model.dev_layer(layer))];
        if (!context) context = context_for(2 * model.hparams.n_layer());
        const size_t inputs = sizes.inputs_size(cparams.n_seq_max, 2 * most_batch_drafts(cparams));
        layers[layer] = {ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, sizes.state_size(), cparams.n_seq_max),
                         ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, inputs)};
    }
    // Nothing is read before it is written. So the buffers are not cleared, and a state that is never used takes no
    // RAM.
    for (auto& [type, context] : contexts) {
        ggml_backend_buffer_ptr buffer =
            llama_memory_bufs::alloc_buf(context.get(), type, no_alloc, "delta-net states");
        buffers.bufs.emplace_back(std::move(context), std::move(buffer));
    }
}

ggml_tensor* DeltaStates::node(ggml_context* context, int layer, DeltaOperands operands) const {
    const llama_layer& weights = model.layers[layer];
    operands.taps = weights.ssm_conv1d;
    operands.alpha_bias = weights.ssm_dt;
    operands.decay_rates = weights.ssm_a;
    operands.norm = weights.ssm_norm;
    operands.states = layers.at(layer).states;
    operands.inputs = layers.at(layer).inputs;
    return delta_net(context, operands, sizes, batch, model.hparams.f_norm_rms_eps);
}

/**
 * A node for a batch with no tokens. It neither reads products nor writes a result, so any tensor can stand for those.
 */
ggml_tensor* DeltaStates::replaying_node(ggml_context* context, int layer) const {
    ggml_tensor* unused = ggml_view_1d(context, layers.at(layer).inputs, 1, 0);
    unused->buffer = unused->view_src->buffer;
    DeltaOperands operands{};
    operands.channels = operands.gates = operands.alphas = operands.betas = unused;
    ggml_tensor* result = node(context, layer, operands);
    result->buffer = unused->buffer;
    result->data = unused->data;
    return result;
}

bool DeltaStates::has_kernels() const {
    const ggml_context_ptr context = context_for(2 * layers.size());
    return std::all_of(layers.begin(), layers.end(), [&](const auto& layer) {
        const ggml_tensor *node = replaying_node(context.get(), layer.first), *states = layer.second.states;
        const bool on_host = ggml_backend_buffer_is_host(states->buffer);
        // An override can put a layer's small weights on another device, where a replay could not read them.
        const auto is_beside = [&](const ggml_tensor* operand) {
            return operand->type == GGML_TYPE_F32 && (on_host ? ggml_backend_buffer_is_host(operand->buffer)
                                                              : ggml_backend_buffer_get_type(operand->buffer) ==
                                                                    ggml_backend_buffer_get_type(states->buffer));
        };
        return std::all_of(node->src, std::end(node->src), is_beside) &&
               (on_host ? portable_kernels().delta_net : has_kernel(node, states));
    });
}

void DeltaStates::settle(ggml_backend_sched_t scheduler) {
    ggml_backend_sched_synchronize(scheduler);
    batch = ledger.plan({});
    const ggml_context_ptr context = context_for(2 * layers.size());
    ggml_cgraph* graph = ggml_new_graph(context.get());
    for (auto layer = layers.begin(); layer != layers.end();) {
        const ggml_backend_t backend = backend_of(scheduler, layer->second.states);
        ggml_graph_clear(graph);
        for (; layer != layers.end() && backend_of(scheduler, layer->second.states) == backend; ++layer) {
            ggml_build_forward_expand(graph, replaying_node(context.get(), layer->first));
        }
        if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) {
            throw std::runtime_error("the device failed to replay a draft");
        }
    }
}

std::vector<DeltaStates::Part> DeltaStates::parts_of(uint16_t history) const {
    const size_t history_bytes = sizes.history_size() * sizeof(float), state_bytes = sizes.state_size() * sizeof(float);
    std::vector<Part> parts;
    for (const auto& [_, layer] : layers) parts.push_back({layer.inputs, history * history_bytes, history_bytes});
    for (const auto& [_, layer] : layers) parts.push_back({layer.states, history / 2 * state_bytes, state_bytes});
    return parts;
}

// The format is a count of states, each one's position and a 0, another 0 for "not transposed", the count of layers,
// and then each part's type, its size and its bytes.
void DeltaStates::write(llama_io_write_i& io, llama_seq_id sequence) const {
    const bool has_state = ledger.position(sequence) >= 0;
    put<uint32_t>(io, has_state);
    if (has_state) {
        put<llama_pos>(io, ledger.position(sequence));
        put<uint32_t>(io, 0);
    }
    put<uint32_t>(io, 0);
    put<uint32_t>(io, model.hparams.n_layer());
    for (const Part& part : parts_of(has_state ? ledger.history(sequence) : 0)) {
        put<int32_t>(io, GGML_TYPE_F32);
        put<uint64_t>(io, part.bytes);
        if (has_state) io.write_tensor(part.tensor, part.offset, part.bytes);
    }
}

void DeltaStates::read(llama_io_read_i& io, llama_seq_id sequence) {
    ledger.release(sequence);
    const uint32_t count = get<uint32_t>(io);
    if (count > 0) {
        const llama_pos position = get<llama_pos>(io);
        if (count > 1 || position < 0) throw std::runtime_error("the recurrent state is not of one sequence");
        expect<uint32_t>(io, 0);
        ledger.take(sequence, position);
    }
    expect<uint32_t>(io, 0);
    expect<uint32_t>(io, model.hparams.n_layer());
    for (const Part& part : parts_of(count > 0 ? ledger.history(sequence) : 0)) {
        expect<int32_t>(io, GGML_TYPE_F32);
        expect<uint64_t>(io, part.bytes);
        if (count > 0) io.read_tensor(part.tensor, part.offset, part.bytes);
    }
}

}  // namespace engine

// Loads a Zamba2 file. The names are those that the 1bit-MONSTER fork of llama.cpp writes.
#include "zamba2.h"

#include "architectures.h"
#include "llama-model-loader.h"

namespace engine {

llama_model* new_zamba2(const llama_model_params& params) { return new Zamba2(params); }

void Zamba2::load_arch_hparams(llama_model_loader& file) {
    file.get_key(LLM_KV_ATTENTION_LAYERNORM_RMS_EPS, hparams.f_norm_rms_eps);
    file.get_key(LLM_KV_SSM_CONV_KERNEL, hparams.ssm_d_conv);
    file.get_key(LLM_KV_SSM_INNER_SIZE, hparams.ssm_d_inner);
    file.get_key(LLM_KV_SSM_STATE_SIZE, hparams.ssm_d_state);
    file.get_key(LLM_KV_SSM_TIME_STEP_RANK, hparams.ssm_dt_rank);
    file.get_key(LLM_KV_SSM_GROUP_COUNT, hparams.ssm_n_group);
    if (hparams.ssm_n_group == 0) throw std::runtime_error("a Zamba2 model has at least one group of heads");
    // The reference fixes this, whatever the other norms use.
    hparams.ssm_norm_eps = 1e-5f;
    std::fill(hparams.is_recr_impl.begin(), hparams.is_recr_impl.end(), true);
}

void Zamba2::load_arch_tensors(llama_model_loader& file) {
    load_ends();
    for (uint32_t layer = 0; layer < hparams.n_layer(); ++layer) load_mamba(layer);
    load_blocks(file);
}

void Zamba2::load_mamba(int index) {
    const int64_t width = hparams.n_embd, inner = hparams.ssm_d_inner, heads = hparams.ssm_dt_rank;
    const int64_t groups = hparams.ssm_n_group, channels = inner + 2 * groups * hparams.ssm_d_state;
    const auto load = [&](llm_tensor kind, const char* suffix, Shape shape) {
        return create_tensor(tn(kind, suffix, index), shape, 0);
    };
    llama_layer& layer = layers[index];
    layer.attn_norm = load(LLM_TENSOR_ATTN_NORM, "weight", {width});
    layer.ssm_in = load(LLM_TENSOR_SSM_IN, "weight", {width, inner + channels + heads});
    layer.ssm_conv1d = load(LLM_TENSOR_SSM_CONV1D, "weight", {hparams.ssm_d_conv, channels});
    layer.ssm_conv1d_b = load(LLM_TENSOR_SSM_CONV1D, "bias", {channels});
    layer.ssm_dt_b = load(LLM_TENSOR_SSM_DT, "bias", {heads});
    layer.ssm_a = load(LLM_TENSOR_SSM_A, nullptr, {1, heads});
    layer.ssm_d = load(LLM_TENSOR_SSM_D, nullptr, {1, heads});
    layer.ssm_norm = load(LLM_TENSOR_SSM_NORM, "weight", {inner / groups, groups});
    layer.ssm_out = load(LLM_TENSOR_SSM_OUT, "weight", {inner, width});
}

// The layers take the blocks by turns, and a file stores each block at the first layer that takes it. Where a
// converter has merged a layer's adapter into a weight, every layer has its own copy of that weight.
void Zamba2::load_blocks(llama_model_loader& file) {
    const auto has = [&](int layer, const std::string& name) {
        return file.get_tensor_meta(("blk." + std::to_string(layer) + "." + name).c_str()) != nullptr;
    };
    std::vector<int> takers;
    size_t count = 0;
    for (uint32_t layer = 0; layer < hparams.n_layer(); ++layer) {
        if (hparams.n_head_kv(layer) > 0) takers.push_back(layer);
        count += has(layer, "attn_output.weight");
    }
    if (count == 0 || count > takers.size()) throw std::runtime_error("its shared blocks do not fit its layers");

    blocks.resize(hparams.n_layer());
    const auto share = [&](ggml_tensor* SharedBlock::* weight, const char* name, Shape shape) {
        const size_t stored = count < takers.size() && has(takers[count], name) ? takers.size() : count;
        for (size_t turn = 0; turn < takers.size(); ++turn) {
            const int layer = takers[turn];
            blocks[layer].*weight = turn >= stored      ? blocks[takers[turn % stored]].*weight
                                    : shape.size() == 1 ? vector(layer, name, *shape.begin())
                                                        : matrix(layer, name, shape);
        }
    };
    const int64_t width = hparams.n_embd, inner = hparams.n_ff();
    const int64_t queries = hparams.n_head() * hparams.n_embd_head_k(), keys = hparams.n_embd_k_gqa(takers[0]);
    share(&SharedBlock::attention_norm, "post_attention_norm.weight", {2 * width});
    share(&SharedBlock::query, "attn_q.weight", {2 * width, queries});
    share(&SharedBlock::key, "attn_k.weight", {2 * width, keys});
    share(&SharedBlock::value, "attn_v.weight", {2 * width, keys});
    share(&SharedBlock::output, "attn_output.weight", {queries, width});
    share(&SharedBlock::feed_forward_norm, "ffn_norm.weight", {width});
    share(&SharedBlock::gate_up, "ffn_up.weight", {width, 2 * inner});
    share(&SharedBlock::down, "ffn_down.weight", {inner, width});

    uint32_t rank = 0;
    file.get_key(std::string("zamba2.ffn_gate_up_adapter_rank"), rank, false);
    for (const int layer : takers) {
        blocks[layer].mix = matrix(layer, "ssm_mix.weight", {width, width});
        if (rank == 0) continue;
        blocks[layer].adapter_in = matrix(layer, "ffn_gate_up_adapter_a.weight", {width, rank});
        blocks[layer].adapter_out = matrix(layer, "ffn_gate_up_adapter_b.weight", {rank, 2 * inner});
    }
}

}  // namespace engine

// Loads a ZAYA file. The names are those that the 1bit-MONSTER fork of llama.cpp writes.
#include "zaya.h"

#include "architectures.h"
#include "llama-model-loader.h"

namespace engine {
namespace {

int64_t query_key_channels(const llama_hparams& sizes) {
    return int64_t(sizes.n_head() + sizes.n_head_kv()) * sizes.n_embd_head_k();
}

/** Earlier converters made two layers of each one, or ordered this tensor otherwise. */
void require_known_layout(const llama_model_loader& file, const llama_hparams& sizes) {
    const ggml_tensor* convolution = file.get_tensor_meta("blk.0.cca_conv_grp.weight");
    const bool by_tap = convolution && convolution->ne[0] == sizes.n_embd_head_k() && convolution->ne[2] == 2;
    if (by_tap && file.get_tensor_meta("blk.0.ffn_down_exps.weight")) return;
    throw std::runtime_error("this ZAYA file has an early converter's layout: import the safetensors checkpoint");
}

}  // namespace

llama_model* new_zaya(const llama_model_params& params) { return new Zaya(params); }

void Zaya::load_arch_hparams(llama_model_loader& file) {
    file.get_key(LLM_KV_ATTENTION_LAYERNORM_RMS_EPS, hparams.f_norm_rms_eps);
    // This key holds the router's width. The experts' is `feed_forward_length`.
    file.get_key_or_arr(LLM_KV_EXPERT_FEED_FORWARD_LENGTH, hparams.n_ff_exp_arr, hparams.n_layer_all);
    if (hparams.n_expert_used() != 1) throw std::runtime_error("a ZAYA model uses one expert for each token");
    if (hparams.n_head_kv() == 0 || hparams.n_head() % hparams.n_head_kv() != 0) {
        throw std::runtime_error("a ZAYA model's key heads must divide its query heads");
    }

    // llama.cpp sizes a convolution's state from these.
    hparams.ssm_d_conv = kWindow;
    hparams.ssm_d_inner = query_key_channels(hparams) + hparams.n_embd_v_gqa() / 2;
    std::fill(hparams.is_recr_impl.begin(), hparams.is_recr_impl.end(), true);

    if (file.get_key(LLM_KV_ATTENTION_SLIDING_WINDOW, hparams.n_swa, false) && hparams.n_swa > 0) {
        hparams.swa_type = LLAMA_SWA_TYPE_STANDARD;
        load_swa_pattern(file, 2);
        hparams.rope_freq_base_train_swa = hparams.rope_freq_base_train;
        hparams.rope_freq_scale_train_swa = hparams.rope_freq_scale_train;
        file.get_key(LLM_KV_ROPE_FREQ_BASE_SWA, hparams.rope_freq_base_train_swa, false);
    }
}

void Zaya::load_arch_tensors(llama_model_loader& file) {
    require_known_layout(file, hparams);
    load_ends();
    input = {create_tensor(tn(LLM_TENSOR_INPUT_SCALE, "weight", 0), {hparams.n_embd}, 0),
             create_tensor(tn(LLM_TENSOR_INPUT_SCALE, "bias", 0), {hparams.n_embd}, 0)};
    for (uint32_t layer = 0; layer < hparams.n_layer(); ++layer) {
        attention.push_back(load_attention(layer));
        experts.push_back(load_experts(layer));
    }
}

ZayaAttention Zaya::load_attention(int layer) {
    const int64_t width = hparams.n_embd, head = hparams.n_embd_head_k(), channels = query_key_channels(hparams);
    const int64_t queries = hparams.n_head() * head, keys = channels - queries;
    ZayaAttention weights{};
    weights.norm = vector(layer, "attn_norm.weight", width);
    weights.query = matrix(layer, "attn_q.weight", {width, queries});
    weights.key = matrix(layer, "attn_k.weight", {width, keys});
    weights.current_value = matrix(layer, "cca_val_proj1.weight", {width, keys / 2});
    weights.delayed_value = matrix(layer, "cca_val_proj2.weight", {width, keys / 2});
    weights.output = matrix(layer, "attn_output.weight", {queries, width});
    ConvolutionWeights& convolution = weights.convolution;
    convolution.by_channel = {create_tensor(tn(LLM_TENSOR_SSM_CONV1D, "weight", layer), {2, channels}, 0),
                              vector(layer, "ssm_conv1d.bias", channels)};
    convolution.by_head = {matrix(layer, "cca_conv_grp.weight", {head, head, channels / head, 2}, TENSOR_ALLOW_RESHAPE),
                           vector(layer, "cca_conv_grp.bias", channels)};
    convolution.key_temperature = vector(layer, "cca_k_scale.weight", hparams.n_head_kv());
    weights.merge = load_merge(layer, "");
    return weights;
}

ZayaExperts Zaya::load_experts(int layer) {
    const int64_t width = hparams.n_embd, inner = hparams.n_ff(), count = hparams.n_expert;
    const int64_t state = hparams.n_ff_exp(), choices = count + 1;
    ZayaExperts weights{};
    weights.norm = vector(layer, "post_attention_norm.weight", width);
    weights.gate_up = create_tensor(tn(LLM_TENSOR_FFN_GATE_UP_EXPS, "weight", layer), {width, 2 * inner, count}, 0);
    weights.down = create_tensor(tn(LLM_TENSOR_FFN_DOWN_EXPS, "weight", layer), {inner, width, count}, 0);
    weights.merge = load_merge(layer, "_mlp");

    weights.router_input = load_linear(layer, "ffn_gate_inp", width, state);
    RouterWeights& router = weights.router;
    router.carry = vector(layer, "zaya_router_eda.weight", state, layer == 0 ? TENSOR_NOT_REQUIRED : 0);
    router.norm = vector(layer, "ffn_norm.weight", state);
    router.first = load_linear(layer, "ffn_gate", state, state);
    router.second = load_linear(layer, "zaya_router_mlp2", state, state);
    router.scores = matrix(layer, "zaya_router_mlp4.weight", {state, choices});
    router.balance = vector(layer, "zaya_router_biases.weight", choices);
    return weights;
}

MergeWeights Zaya::load_merge(int layer, const std::string& suffix) {
    const auto scaling = [&](const std::string& name) {
        return Scaling{vector(layer, name + ".weight", hparams.n_embd), vector(layer, name + ".bias", hparams.n_embd)};
    };
    return {scaling("res_scale_hs" + suffix), scaling("res_scale_res" + suffix)};
}

Linear Zaya::load_linear(int layer, const std::string& name, int64_t inputs, int64_t outputs) {
    return {matrix(layer, name + ".weight", {inputs, outputs}), vector(layer, name + ".bias", outputs)};
}

}  // namespace engine

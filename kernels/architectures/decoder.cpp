#include "decoder.h"

namespace engine {

ggml_tensor* Decoder::matrix(int layer, const std::string& name, Shape shape, int flags) {
    return create_tensor(tn(LLM_TENSOR_BLK_MATRIX, name.c_str(), layer), shape, flags);
}

ggml_tensor* Decoder::vector(int layer, const std::string& name, int64_t size, int flags) {
    return create_tensor(tn(LLM_TENSOR_BLK_VECTOR, name.c_str(), layer), {size}, flags);
}

void Decoder::load_ends() {
    const int64_t width = hparams.n_embd, tokens = vocab.n_tokens();
    tok_embd = create_tensor(tn(LLM_TENSOR_TOKEN_EMBD, "weight"), {width, tokens}, 0);
    output_norm = create_tensor(tn(LLM_TENSOR_OUTPUT_NORM, "weight"), {width}, 0);
    output = create_tensor(tn(LLM_TENSOR_OUTPUT, "weight"), {width, tokens}, TENSOR_NOT_REQUIRED);
    if (!output) output = create_tensor(tn(LLM_TENSOR_TOKEN_EMBD, "weight"), {width, tokens}, TENSOR_DUPLICATED);
}

void Decoder::build_head(llm_graph_context& graph, ggml_tensor* hidden) const {
    if (ggml_tensor* wanted = graph.build_inp_out_ids()) hidden = ggml_get_rows(graph.ctx0, hidden, wanted);
    graph.res->t_embd = graph.build_norm(hidden, output_norm, nullptr, LLM_NORM_RMS, -1);
    graph.cb(graph.res->t_embd, "result_norm", -1);
    graph.res->t_logits = graph.build_lora_mm(output, graph.res->t_embd);
    graph.cb(graph.res->t_logits, "result_output", -1);
    ggml_build_forward_expand(graph.gf, graph.res->t_logits);
}

}  // namespace engine

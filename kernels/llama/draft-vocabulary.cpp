#include "draft-vocabulary.h"

#include "exports.h"
#include "kernel-choice.h"
#include "weight-parts.h"

namespace engine {
namespace {

TokenGap chosen_gap{};

/** Keeps a graph from being reused once the choice has changed. */
class GapInput : public llm_graph_input_i {
  public:
    void set_input(const llama_ubatch*) override {}
    bool can_reuse(const llm_graph_params&) override {
        return gap.start == chosen_gap.start && gap.end == chosen_gap.end;
    }

  private:
    const TokenGap gap = chosen_gap;
};

}  // namespace

void limit_draft_vocabulary(TokenGap gap) { chosen_gap = gap; }

void limit_logits(llm_graph_context& graph, llm_graph_type type) {
    ggml_tensor*& logits = graph.res->t_logits;
    if (type != LLM_GRAPH_TYPE_DECODER_MTP || !logits || logits->op != GGML_OP_MUL_MAT) return;
    const ggml_tensor* matrix = logits->src[0];
    if (matrix->op != GGML_OP_NONE || !matrix->data || !is_on_our_gpu(matrix)) return;
    graph.res->add_input(std::make_unique<GapInput>());
    const auto [start, end] = chosen_gap;
    if (start >= end || end >= matrix->ne[1] || ggml_is_empty(logits)) return;

    ggml_context* context = graph.ctx0;
    ggml_tensor* before = ggml_mul_mat(context, rows_of(context, matrix, 0, start), logits->src[1]);
    ggml_tensor* after = ggml_mul_mat(context, rows_of(context, matrix, end, matrix->ne[1]), logits->src[1]);
    // The gap's logits are zero, and a likely token's is far above that.
    logits = ggml_concat(context, ggml_pad(context, before, end - start, 0, 0, 0), after, 0);
}

}  // namespace engine

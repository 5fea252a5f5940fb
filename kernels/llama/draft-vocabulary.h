#pragma once

#include "llama-graph.h"

namespace engine {

/**
 * In the graph of an MTP head on a GPU, computes only the logits that `limit_draft_vocabulary` has chosen. The output
 * matrix is most of what such a head reads. Other graphs stay as they are.
 */
void limit_logits(llm_graph_context& graph, llm_graph_type type);

}  // namespace engine

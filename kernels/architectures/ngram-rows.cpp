#include "ngram-rows.h"

#include "exports.h"
#include "llama-context.h"
#include "llama-impl.h"
#include "pooled-cache.h"

namespace engine {

void add_ngram_rows(const llama_hparams& hparams, const llama_token* earlier, llama_token token, RowList& rows) {
    const uint32_t longest = hparams.ple_ngram_size;
    const llama_token reset = hparams.ple_eos_token_id;
    uint64_t hash = uint64_t(token) * hparams.ple_layer_multipliers[0];
    bool ended = false;
    for (uint32_t back = 1, head = 0; back < longest; ++back) {
        // The token that ends a text also stands for all that came before it.
        const llama_token before = earlier[longest - 1 - back];
        ended |= before < 0 || before == reset;
        hash ^= uint64_t(ended ? reset : before) * hparams.ple_layer_multipliers[back];
        for (; head < back * hparams.ple_heads_per_ngram; ++head) {
            rows.push_back(hparams.ple_head_offsets[head] + hash % hparams.ple_head_vocab_sizes[head]);
        }
    }
}

void prefetch_ngram_rows(const llama_model& model, const RowList& rows) {
    const ggml_tensor* table = model.per_layer_tok_embd;
    if (model.can_prefetch.count(table)) llama_prefetch_rows(table, rows.data(), rows.size());
}

void read_ngrams_ahead(llama_context* context, const llama_token* tokens, size_t count) {
    const llama_model& model = context->get_model();
    auto* cache = dynamic_cast<PooledCache*>(context->get_memory());
    if (!cache || model.hparams.ple_n_heads == 0) return;
    RowList rows;
    const size_t before = model.hparams.ple_ngram_size - 1;
    for (size_t i = before; i < count; ++i) add_ngram_rows(model.hparams, tokens + i - before, tokens[i], rows);
    cache->reading_ahead = std::async(std::launch::async, prefetch_ngram_rows, std::cref(model), std::move(rows));
}

}  // namespace engine

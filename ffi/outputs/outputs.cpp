#include "outputs.h"

#include <stdexcept>

#include "core/context.h"

using namespace engine;

int32_t engine_outputs(Context* context, int32_t first, int32_t count, int32_t embeddings) {
    return guarded([&] {
        llama_context* llama = context->llama.get();
        const int32_t width = embeddings ? llama_model_n_embd_out(context->model.llama.get())
                                         : llama_vocab_n_tokens(context->model.vocab());
        for (int32_t token = first; token < first + count; ++token) {
            const float* row = embeddings ? llama_get_embeddings_ith(llama, token) : llama_get_logits_ith(llama, token);
            if (row == nullptr) throw std::runtime_error("the batch gave no output for a token");
            reply(row, width);
        }
    });
}

#include <algorithm>

#include "context.h"
#include "core.h"
#include "log.h"
#include "sampler.h"

using namespace engine;

namespace {

struct Chunk {
    int32_t slot;
    int32_t position;
    int32_t count;
    int32_t draft_count;
};

struct SamplingJob {
    Sampler* sampler;
    const int32_t* draft;
    int32_t first_row;
    std::vector<float*> rows;
    std::vector<int32_t> result;
};

void decode(Context& context) {
    clear_logged_errors();
    const int32_t status = llama_decode(context.llama.get(), context.batch.view());
    if (status == 1) throw failure("the KV pool has no room for the batch");
    if (status != 0) throw failure("the device failed to compute a batch (status " + std::to_string(status) + ")");
}

float* logits_of(Context& context, int32_t row) {
    float* logits = llama_get_logits_ith(context.llama.get(), row);
    if (logits == nullptr) throw failure("the batch gave no logits");
    return logits;
}

}  // namespace

int32_t engine_step(Context* context, const int32_t* fields, int32_t chunk_count, const int32_t* tokens,
                    Sampler* const* samplers) {
    return guarded([&] {
        std::vector<SamplingJob> jobs;
        context->batch.clear();
        for (int32_t index = 0; index < chunk_count; ++index, fields += 4) {
            const Chunk chunk{fields[0], fields[1], fields[2], fields[3]};
            const int32_t outputs = samplers[index] == nullptr ? 0 : 1 + chunk.draft_count;
            context->batch.add(chunk.slot, chunk.position, tokens, chunk.count, outputs);
            tokens += chunk.count;
            if (outputs == 0) continue;
            jobs.push_back({samplers[index],
                            tokens - chunk.draft_count,
                            context->batch.size() - outputs,
                            std::vector<float*>(outputs),
                            {}});
        }
        decode(*context);

        for (auto& job : jobs) {
            for (size_t row = 0; row < job.rows.size(); ++row) job.rows[row] = logits_of(*context, job.first_row + row);
        }
        context->sampling.for_each(jobs.size(), [&](size_t index) {
            SamplingJob& job = jobs[index];
            job.result = job.sampler->sample(job.rows, job.draft);
        });
        for (const auto& job : jobs) reply(job.result);
    });
}

int32_t engine_rehearse(Context* context, const int32_t* fields, int32_t chunk_count, const int32_t* tokens) {
    return guarded([&] {
        context->batch.clear();
        for (int32_t index = 0; index < chunk_count; ++index, tokens += fields[2], fields += 4) {
            context->batch.add(fields[0], fields[1], tokens, fields[2], fields[3]);
        }
        decode(*context);
        llama_synchronize(context->llama.get());
    });
}

int32_t engine_logits(Context* context, int32_t slot, int32_t position, const int32_t* tokens, int32_t count,
                      int32_t rows, float* out) {
    return guarded([&] {
        context->batch.clear();
        context->batch.add(slot, position, tokens, count, rows);
        decode(*context);
        const int32_t width = llama_vocab_n_tokens(context->model.vocab());
        for (int32_t row = count - rows; row < count; ++row) out = std::copy_n(logits_of(*context, row), width, out);
    });
}

int32_t engine_embed(Context* context, const int32_t* lengths, int32_t count, const int32_t* tokens) {
    return guarded([&] {
        context->batch.clear();
        for (int32_t slot = 0; slot < count; tokens += lengths[slot++]) {
            context->batch.add(slot, 0, tokens, lengths[slot], lengths[slot]);
        }
        if (context->memory() != nullptr) llama_memory_clear(context->memory(), false);
        decode(*context);

        const llama_model* model = context->model.llama.get();
        const bool ranks = llama_pooling_type(context->llama.get()) == LLAMA_POOLING_TYPE_RANK;
        const size_t width = ranks ? llama_model_n_cls_out(model) : llama_model_n_embd_out(model);
        const bool pools = llama_pooling_type(context->llama.get()) != LLAMA_POOLING_TYPE_NONE;
        for (int32_t row = 0; row < (pools ? count : context->batch.size()); ++row) {
            const float* vector = pools ? llama_get_embeddings_seq(context->llama.get(), row)
                                        : llama_get_embeddings_ith(context->llama.get(), row);
            if (vector == nullptr) throw failure("the model gave no output");
            reply(vector, width);
        }
    });
}

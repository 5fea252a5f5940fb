// What the bridge asks about a context's memory. It finds these by name, since other builds of llama.cpp lack them.
#include <typeinfo>

#include "delta-memory.h"
#include "llama-context.h"
#include "llama-kv-cache-iswa.h"
#include "pooled-cache.h"

extern "C" {

/** Whether a recurrent state takes drafts back by replaying them, and a batch may mix chunks of any lengths. */
LLAMA_API bool engine_replays_drafts(const llama_context* context) {
    return engine::is_delta_memory(context->get_memory());
}

/** Whether a token reads only a chosen part of its sequence, by our kernels. */
LLAMA_API bool engine_attends_sparsely(const llama_context* context) {
    const auto* cache = dynamic_cast<const engine::PooledCache*>(context->get_memory());
    return cache && cache->sparse;
}

/** Whether a sequence id can keep another's recurrent state or sliding window, at no cost in time to either. */
LLAMA_API bool engine_shares_checkpoints(const llama_context* context) {
    const llama_memory_i* memory = context->get_memory();
    if (!memory || !context->get_cparams().kv_unified) return false;
    return engine::is_delta_memory(memory) || typeid(*memory) == typeid(llama_kv_cache_iswa);
}

/** Whether `engine_foresee_checkpoint` works. */
LLAMA_API bool engine_foresees_checkpoints(const llama_context* context) {
    return engine::is_delta_memory(context->get_memory());
}

LLAMA_API void engine_foresee_checkpoint(llama_context* context, llama_seq_id from, llama_seq_id to,
                                         llama_pos position) {
    engine::foresee_checkpoint(context->get_memory(), from, to, position);
}
}

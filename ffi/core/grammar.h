#pragma once

#include <memory>

#include "llama.h"
#include "options.h"

namespace engine {

using SamplerHandle = std::unique_ptr<llama_sampler, void (*)(llama_sampler*)>;

// The grammar in `options`, past its prefill, or null if there is none. Throws if it is broken.
SamplerHandle compile_grammar(const llama_vocab* vocab, const Options& options);

}  // namespace engine

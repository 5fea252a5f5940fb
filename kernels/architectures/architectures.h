// The architectures that we add to llama.cpp.
#pragma once

struct llama_model;
struct llama_model_params;

namespace engine {

llama_model* new_zaya(const llama_model_params& params);
llama_model* new_zamba2(const llama_model_params& params);

}  // namespace engine

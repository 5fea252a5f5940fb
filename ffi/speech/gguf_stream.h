#pragma once

#include <string>

#include "whisper.h"

namespace engine {

// Loads the GGUF file of an imported checkpoint. whisper.cpp reads only a format of its own, and is given the file's
// content in that order.
whisper_context* load_whisper_gguf(const std::string& path, whisper_context_params params);

}  // namespace engine

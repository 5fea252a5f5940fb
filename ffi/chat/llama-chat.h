#pragma once

// Angle brackets, because this folder has a chat.h of its own.
#include <chat.h>

namespace engine {

using json = common_json;

}  // namespace engine

// llama.cpp's chat templates, reply parsers and schema-to-grammar, served on descriptors 3 and 4.
//
// Calls and answers are those of src/common/ipc/calls.ts, as JSON in the frames of src/common/ipc/frames.ts.
// src/server/chat/native/protocol.ts describes the methods.
#pragma once

#include "shared/reply.h"

// Answers calls until the channel closes. Each runs on a thread of its own, so a long one delays no other.
ENGINE_API void engine_chat_serve();

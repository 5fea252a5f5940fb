// llama.cpp's chat templates, reply parsers and schema-to-grammar, served over standard input and output.
//
// A call is the line `ID METHOD JSON`. Its answer is `ID ok JSON` or `ID failed MESSAGE`, with the message a JSON
// string. src/chat/native/protocol.ts describes the methods.
#pragma once

#include "shared/reply.h"

// Answers calls until standard input ends. Each runs on a thread of its own, so a long one delays no other.
ENGINE_API void engine_chat_serve();

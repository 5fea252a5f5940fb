#include "reply.h"

#include <cstring>

std::string& engine::reply_buffer() {
    thread_local std::string buffer;
    return buffer;
}

void engine_read_reply(uint8_t* out) { std::memcpy(out, engine::reply_buffer().data(), engine::reply_buffer().size()); }

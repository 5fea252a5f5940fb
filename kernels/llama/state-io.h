// Plain values in a saved state.
#pragma once

#include <stdexcept>

#include "llama-io.h"

namespace engine {

template <class Value>
void put(llama_io_write_i& io, Value value) {
    io.write(&value, sizeof(value));
}

template <class Value>
Value get(llama_io_read_i& io) {
    Value value;
    io.read(&value, sizeof(value));
    return value;
}

template <class Value>
void expect(llama_io_read_i& io, Value value) {
    if (get<Value>(io) != value) throw std::runtime_error("the state is not of this model");
}

}  // namespace engine

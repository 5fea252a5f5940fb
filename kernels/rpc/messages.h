// The messages that our hooks add to ggml's RPC protocol. All travel in one command, after the number of their device.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "delta-net.h"
#include "paged-attention.h"
#include "selection.h"

namespace engine::rpc {

enum class Message : uint8_t {
    /** The reply is the device's description, padded with zeros to `DESCRIPTION_SIZE`. */
    DESCRIBE,
    /** A selection and a `Question`. The reply is one byte. */
    SUPPORTS,
    /** A selection and the `HostData` of the graph that follows. */
    PREPARE,
    /** The `Digest` of the upload that follows. */
    WEIGHTS,
};

constexpr size_t DESCRIPTION_SIZE = 4096;

// Each `fields` hands a structure's members to a `Writer` or a `Reader`. They are bound by position, so a member that
// is added to the structure and not here stops the build.

template <class Archive>
void fields(Archive& archive, Selection& selection) {
    auto& [attention, prompts, hadamard, zaya, delta_net, sparse, streams, dense, experts, products, keys] = selection;
    archive(attention, prompts, hadamard, zaya, delta_net, sparse, streams, dense, experts, products, keys);
}

template <class Archive>
void fields(Archive& archive, Chunk& chunk) {
    auto& [first_token, tokens, extents, cells] = chunk;
    archive(first_token, tokens, extents, cells);
}

template <class Archive>
void fields(Archive& archive, BatchLayout& layout) {
    auto& [chunks, windows] = layout;
    archive(chunks, windows);
}

template <class Archive>
void fields(Archive& archive, DeltaBatch& batch) {
    auto& [chunks, barriers] = batch;
    archive(chunks, barriers);
}

class Writer {
  public:
    std::string bytes;

    template <class... Values>
    void operator()(const Values&... values) {
        (put(values), ...);
    }

  private:
    template <class Value>
    void put(const Value& value) {
        if constexpr (std::is_trivially_copyable_v<Value>) {
            bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
        } else {
            fields(*this, const_cast<Value&>(value));
        }
    }

    /** A bitset's own layout differs between Linux and Windows. */
    void put(const TokenCounts& counts) { put(counts.to_string()); }

    void put(const std::string& text) {
        put(uint32_t(text.size()));
        bytes += text;
    }

    template <class Element>
    void put(const std::vector<Element>& elements) {
        put(uint32_t(elements.size()));
        for (const Element& element : elements) put(element);
    }

    template <class Key, class Value>
    void put(const std::map<Key, Value>& entries) {
        put(uint32_t(entries.size()));
        for (const auto& [key, value] : entries) (*this)(key, value);
    }
};

template <class... Values>
std::string encoded(const Values&... values) {
    Writer writer;
    writer(values...);
    return std::move(writer.bytes);
}

/** Reads what a `Writer` wrote, and throws if the bytes end too soon. */
class Reader {
  public:
    Reader(const void* bytes, size_t size) : next(static_cast<const char*>(bytes)), left(size) {}

    template <class Value>
    Value read() {
        Value value{};
        get(value);
        return value;
    }

    template <class... Values>
    void operator()(Values&... values) {
        (get(values), ...);
    }

  private:
    const char* next;
    size_t left;

    const char* take(size_t size) {
        if (size > left) throw std::runtime_error("it ends too soon");
        left -= size;
        return (next += size) - size;
    }

    template <class Value>
    void get(Value& value) {
        if constexpr (std::is_trivially_copyable_v<Value>) {
            std::memcpy(&value, take(sizeof(value)), sizeof(value));
        } else {
            fields(*this, value);
        }
    }

    void get(TokenCounts& counts) { counts = TokenCounts(read<std::string>()); }

    void get(std::string& text) {
        const uint32_t size = read<uint32_t>();
        text.assign(take(size), size);
    }

    template <class Element>
    void get(std::vector<Element>& elements) {
        for (uint32_t count = read<uint32_t>(); count > 0; --count) elements.push_back(read<Element>());
    }

    template <class Key, class Value>
    void get(std::map<Key, Value>& entries) {
        for (uint32_t count = read<uint32_t>(); count > 0; --count) get(entries[read<Key>()]);
    }
};

}  // namespace engine::rpc

#include "digest.h"

#include <cinttypes>
#include <cstdio>

#define XXH_INLINE_ALL
#include "hash/xxhash/xxhash.h"

namespace engine::rpc {
namespace {

std::string hex_of(uint64_t value) {
    char digits[17];
    std::snprintf(digits, sizeof(digits), "%016" PRIx64, value);
    return digits;
}

}  // namespace

Digest::Bytes Digest::bytes_of(const void* data, size_t size) {
    const XXH128_hash_t hash = XXH3_128bits(data, size);
    return {hash.high64, hash.low64};
}

bool Digest::matches(const void* data, size_t size) const {
    if (upstream_hash) return upstream_hash(static_cast<const uint8_t*>(data), size) == bytes[0];
    return bytes_of(data, size) == bytes;
}

std::string Digest::file_name() const {
    return upstream_hash ? hex_of(bytes[0]) : "v1-" + hex_of(bytes[0]) + hex_of(bytes[1]);
}

}  // namespace engine::rpc

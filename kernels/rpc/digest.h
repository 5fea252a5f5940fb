#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace engine::rpc {

/** Identifies a tensor's bytes. A server with our hooks sends 128 bits of XXH3, and any other upstream's 64 of FNV. */
class Digest {
  public:
    using Bytes = std::array<uint64_t, 2>;
    using UpstreamHash = uint64_t (*)(const uint8_t* data, size_t size);

    static Bytes bytes_of(const void* data, size_t size);

    explicit Digest(const Bytes& bytes) : bytes(bytes) {}
    Digest(uint64_t hash, UpstreamHash function) : bytes{hash, 0}, upstream_hash(function) {}

    bool matches(const void* data, size_t size) const;

    /** The name of the file that holds the bytes. Ours start with the format's version, and upstream's are its own. */
    std::string file_name() const;

  private:
    Bytes bytes;
    UpstreamHash upstream_hash = nullptr;
};

}  // namespace engine::rpc

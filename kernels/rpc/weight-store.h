#pragma once

#include <chrono>
#include <filesystem>
#include <set>
#include <vector>

#include "digest.h"

namespace engine::rpc {

/**
 * The weights on a node's disk, as one load of a model uses them. Each tensor is a file that is named after its digest.
 *
 * A file is checked against that digest each time it is read. So one that a kill cut short, that the disk damaged or
 * that another node is still writing is only a miss, and writing needs neither a lock nor a temporary file.
 */
class WeightStore {
  public:
    WeightStore(const char* folder, uint64_t most_bytes);

    bool read(const Digest& digest, std::vector<uint8_t>& data);

    /** Stores nothing if there is no room, if the disk fails, or if the bytes do not have that digest. */
    void write(const Digest& digest, const void* data, size_t size);

    /**
     * Deletes the files that were used longest ago until `size` more bytes fit, and returns whether they do. It keeps
     * this load's files, since a model larger than the bound would otherwise evict each of its tensors before reuse.
     */
    bool make_room(uint64_t size);

  private:
    struct File {
        std::filesystem::path path;
        std::filesystem::file_time_type used_at;
        uint64_t size;
    };

    const std::filesystem::path folder;
    const uint64_t most_bytes;
    std::set<std::filesystem::path> in_use;

    /** The files that are not known to be in use, the most recently used first. */
    std::vector<File> others;
    uint64_t stored_bytes = 0, evictable_bytes = 0;
    std::chrono::steady_clock::time_point listing_expires;

    void list();
};

}  // namespace engine::rpc

#include "weight-store.h"

#include <algorithm>
#include <fstream>

namespace fs = std::filesystem;

namespace engine::rpc {
namespace {

/** Nodes on one machine share the folder, so its listing is renewed this often while files are being written. */
constexpr std::chrono::seconds LISTING_LIFE{1};

}  // namespace

WeightStore::WeightStore(const char* folder, uint64_t most_bytes)
    : folder(fs::u8path(folder)), most_bytes(most_bytes) {}

bool WeightStore::read(const Digest& digest, std::vector<uint8_t>& data) {
    const fs::path path = folder / digest.file_name();
    std::error_code error;
    const uint64_t size = fs::file_size(path, error);
    if (error || size > most_bytes) return false;
    data.resize(size);
    std::ifstream file(path, std::ios::binary);
    const bool is_sound = file.read(reinterpret_cast<char*>(data.data()), size) && digest.matches(data.data(), size);
    file.close();
    if (is_sound) {
        fs::last_write_time(path, fs::file_time_type::clock::now(), error);
        in_use.insert(path);
    } else {
        fs::remove(path, error);
    }
    // The listing may offer this file for eviction, or count it though it is gone.
    listing_expires = {};
    return is_sound;
}

void WeightStore::write(const Digest& digest, const void* data, size_t size) {
    if (!digest.matches(data, size) || !make_room(size)) return;
    const fs::path path = folder / digest.file_name();
    std::error_code error;
    // The cache folder may be emptied at any time.
    fs::create_directories(folder, error);
    std::ofstream file(path, std::ios::binary);
    file.write(static_cast<const char*>(data), size);
    file.close();
    if (file) {
        stored_bytes += size;
        in_use.insert(path);
    } else {
        fs::remove(path, error);
    }
}

bool WeightStore::make_room(uint64_t size) {
    if (std::chrono::steady_clock::now() >= listing_expires) list();
    if (stored_bytes - evictable_bytes + size > most_bytes) return false;
    for (; stored_bytes + size > most_bytes && !others.empty(); others.pop_back()) {
        std::error_code error;
        fs::remove(others.back().path, error);
        if (!error) stored_bytes -= others.back().size;
        evictable_bytes -= others.back().size;
    }
    return stored_bytes + size <= most_bytes;
}

void WeightStore::list() {
    others.clear();
    stored_bytes = evictable_bytes = 0;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
        std::error_code gone;
        const uint64_t size = entry->file_size(gone);
        if (gone) continue;
        stored_bytes += size;
        if (in_use.count(entry->path())) continue;
        evictable_bytes += size;
        others.push_back({entry->path(), entry->last_write_time(gone), size});
    }
    std::sort(others.begin(), others.end(), [](const File& a, const File& b) { return a.used_at > b.used_at; });
    listing_expires = std::chrono::steady_clock::now() + LISTING_LIFE;
}

}  // namespace engine::rpc

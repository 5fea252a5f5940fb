// Reads a model's file past the system's cache, which would otherwise hold a second copy of each expert.
#pragma once

#include <cstddef>
#include <cstdint>

namespace engine {

/** Any number of threads may read at once. On a file system without direct reads, it reads in the usual way. */
class DirectFile {
  public:
    /** A direct read's offset, size and memory must all be multiples of the disk's block. This suits every disk. */
    static constexpr size_t BLOCK = 4096;

    /** The memory that a read of so many bytes needs, wherever in the file they start. */
    static constexpr size_t room_for(size_t bytes) { return (bytes + 2 * BLOCK - 1) / BLOCK * BLOCK; }

    /** Opens the file of an open descriptor again. So it is the same file, even if its name now leads to another. */
    explicit DirectFile(int descriptor);
    DirectFile(const DirectFile&) = delete;
    ~DirectFile();

    /** Reads into `room`, which starts at a whole block, and says where the bytes are. Throws if any is missing. */
    const char* read(uint64_t offset, size_t bytes, char* room) const;

  private:
    /** A descriptor, or on Windows a handle. */
    intptr_t handle;

    /** One call of the system. It gives fewer bytes than were asked for if the file ends first. */
    size_t read_some(uint64_t offset, size_t bytes, char* to) const;
};

/**
 * Memory to read into. The system hands a disk each separate page of a read's memory as a piece of its own, so reads
 * into huge pages can be several times faster.
 */
class ReadMemory {
  public:
    static constexpr size_t HUGE_PAGE = 2 << 20;

    /** What it takes to hold so many bytes. */
    static constexpr size_t size_for(size_t bytes) {
        return bytes < HUGE_PAGE ? bytes : (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    }

    explicit ReadMemory(size_t bytes);
    ReadMemory(const ReadMemory&) = delete;
    ~ReadMemory();

    char* const start;
};

}  // namespace engine

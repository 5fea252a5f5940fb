#include "direct-file.h"

#include <new>
#include <stdexcept>
#include <string>
#include <system_error>

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace engine {

ReadMemory::ReadMemory(size_t bytes)
    : start(static_cast<char*>(operator new(size_for(bytes), std::align_val_t(HUGE_PAGE)))) {
    // Windows gives huge pages only to programs with a special right.
#ifndef _WIN32
    madvise(start, size_for(bytes), MADV_HUGEPAGE);
#endif
}

ReadMemory::~ReadMemory() { operator delete(start, std::align_val_t(HUGE_PAGE)); }

const char* DirectFile::read(uint64_t offset, size_t bytes, char* room) const {
    const size_t lead = offset % BLOCK, wanted = lead + bytes, blocks = (wanted + BLOCK - 1) / BLOCK * BLOCK;
    for (size_t done = 0; done < wanted;) {
        const size_t count = read_some(offset - lead + done, blocks - done, room + done);
        done += count;
        // A read that stops inside a block has met the end of the file.
        if (done < wanted && (count == 0 || done % BLOCK != 0)) {
            throw std::runtime_error("the file is shorter than when it was loaded");
        }
    }
    return room + lead;
}

#ifdef _WIN32

DirectFile::DirectFile(int descriptor) {
    // Without the overlapped flag, Windows would let only one thread read at a time.
    const auto reopen = [&](DWORD flags) {
        return ReOpenFile(HANDLE(_get_osfhandle(descriptor)), GENERIC_READ,
                          FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, FILE_FLAG_OVERLAPPED | flags);
    };
    HANDLE file = reopen(FILE_FLAG_NO_BUFFERING);
    if (file == INVALID_HANDLE_VALUE) file = reopen(0);
    if (file == INVALID_HANDLE_VALUE) {
        throw std::system_error(GetLastError(), std::system_category(), "cannot open the file for its experts");
    }
    handle = intptr_t(file);
}

DirectFile::~DirectFile() { CloseHandle(HANDLE(handle)); }

size_t DirectFile::read_some(uint64_t offset, size_t bytes, char* to) const {
    OVERLAPPED request{};
    request.Offset = DWORD(offset);
    request.OffsetHigh = DWORD(offset >> 32);
    request.hEvent = CreateEventW(nullptr, TRUE, FALSE, nullptr);
    DWORD count = 0;
    const bool started = request.hEvent && (ReadFile(HANDLE(handle), to, DWORD(bytes), nullptr, &request) ||
                                            GetLastError() == ERROR_IO_PENDING);
    const DWORD error = started && GetOverlappedResult(HANDLE(handle), &request, &count, TRUE) ? 0 : GetLastError();
    if (request.hEvent) CloseHandle(request.hEvent);
    if (error != 0 && error != ERROR_HANDLE_EOF) throw std::system_error(error, std::system_category());
    return count;
}

#else

DirectFile::DirectFile(int descriptor) {
    handle = open(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC);
    // Some file systems accept the flag and then refuse each read.
    alignas(BLOCK) char first[BLOCK];
    if (handle >= 0 && pread(handle, first, BLOCK, 0) >= 0) return;
    if (handle >= 0) close(handle);
    handle = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (handle < 0) throw std::system_error(errno, std::generic_category(), "cannot open the file for its experts");
}

DirectFile::~DirectFile() { close(handle); }

size_t DirectFile::read_some(uint64_t offset, size_t bytes, char* to) const {
    for (;;) {
        const ssize_t count = pread(handle, to, bytes, offset);
        if (count >= 0) return count;
        if (errno != EINTR) throw std::system_error(errno, std::generic_category());
    }
}

#endif

}  // namespace engine

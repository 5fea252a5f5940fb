#include "readers.h"

#include <utility>

namespace engine {
namespace {

constexpr size_t THREADS = 8;

}  // namespace

size_t Readers::bytes_for(size_t largest_read) {
    return ReadMemory::size_for(THREADS * DirectFile::room_for(largest_read));
}

Readers::Readers(size_t largest_read) : rooms(bytes_for(largest_read)) {
    for (size_t i = 0; i < THREADS; ++i) {
        threads.emplace_back(&Readers::work, this, rooms.start + i * DirectFile::room_for(largest_read));
    }
}

Readers::~Readers() {
    {
        const std::lock_guard lock(mutex);
        stopping = true;
    }
    has_work.notify_all();
    for (std::thread& thread : threads) thread.join();
}

void Readers::add(Job job) {
    {
        const std::lock_guard lock(mutex);
        if (error) return;
        waiting.push_back(std::move(job));
    }
    has_work.notify_one();
}

void Readers::finish() {
    std::unique_lock lock(mutex);
    is_idle.wait(lock, [&] { return waiting.empty() && running == 0; });
    if (error) std::rethrow_exception(std::exchange(error, nullptr));
}

void Readers::cancel() {
    std::unique_lock lock(mutex);
    waiting.clear();
    is_idle.wait(lock, [&] { return running == 0; });
    error = nullptr;
}

void Readers::work(char* room) {
    for (std::unique_lock lock(mutex);;) {
        has_work.wait(lock, [&] { return stopping || !waiting.empty(); });
        if (stopping) return;
        const Job job = std::move(waiting.front());
        waiting.pop_front();
        ++running;
        lock.unlock();
        std::exception_ptr failure;
        try {
            job(room);
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();
        if (failure && !error) {
            error = failure;
            waiting.clear();
        }
        if (--running == 0 && waiting.empty()) is_idle.notify_one();
    }
}

}  // namespace engine

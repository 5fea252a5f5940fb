#include "readers.h"

#include <memory>
#include <utility>

#include "direct-file.h"

namespace engine {

Readers::Readers(size_t room_bytes) {
    while (threads.size() < THREADS) threads.emplace_back(&Readers::work, this, room_bytes);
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

void Readers::work(size_t room_bytes) {
    struct alignas(DirectFile::BLOCK) Block {
        char bytes[DirectFile::BLOCK];
    };
    const std::unique_ptr<Block[]> room(new Block[room_bytes / sizeof(Block)]);
    for (std::unique_lock lock(mutex);;) {
        has_work.wait(lock, [&] { return stopping || !waiting.empty(); });
        if (stopping) return;
        const Job job = std::move(waiting.front());
        waiting.pop_front();
        ++running;
        lock.unlock();
        std::exception_ptr failure;
        try {
            job(reinterpret_cast<char*>(room.get()));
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

#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace engine {

// Spreads the items of one job over sleeping threads and the caller.
class ThreadPool {
  public:
    explicit ThreadPool(int threads) {
        for (int index = 1; index < threads; ++index) helpers_.emplace_back([this] { help(); });
    }

    ~ThreadPool() {
        {
            const std::lock_guard lock(mutex_);
            stopping_ = true;
        }
        work_arrived_.notify_all();
        for (auto& helper : helpers_) helper.join();
    }

    // Calls `job`, which must not throw, with each index below `count`, and returns when all are done.
    void for_each(size_t count, std::function<void(size_t)> job) {
        std::unique_lock lock(mutex_);
        job_ = std::move(job);
        next_ = 0;
        count_ = unfinished_ = count;
        if (count > 1) work_arrived_.notify_all();
        take_items(lock);
        work_done_.wait(lock, [this] { return unfinished_ == 0; });
    }

  private:
    void help() {
        std::unique_lock lock(mutex_);
        while (!stopping_) {
            take_items(lock);
            work_arrived_.wait(lock, [this] { return stopping_ || next_ < count_; });
        }
    }

    void take_items(std::unique_lock<std::mutex>& lock) {
        while (next_ < count_) {
            const size_t index = next_++;
            lock.unlock();
            job_(index);
            lock.lock();
            if (--unfinished_ == 0) work_done_.notify_one();
        }
    }

    std::mutex mutex_;
    std::condition_variable work_arrived_;
    std::condition_variable work_done_;
    std::function<void(size_t)> job_;
    size_t next_ = 0;
    size_t count_ = 0;
    size_t unfinished_ = 0;
    bool stopping_ = false;
    std::vector<std::thread> helpers_;
};

}  // namespace engine

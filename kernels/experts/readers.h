// The threads that bring experts into memory. A disk is fastest with several reads waiting, even on one core.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "direct-file.h"

namespace engine {

class Readers {
  public:
    /** `room` is its thread's own memory, which suits a direct read. */
    using Job = std::function<void(char* room)>;

    /** The RAM that they take for reads of up to so many bytes. */
    static size_t bytes_for(size_t largest_read);

    explicit Readers(size_t largest_read);
    ~Readers();

    /** Jobs start in the order in which they are added. */
    void add(Job job);

    /** Waits for all jobs. Throws the error of the first that failed, after which no other has started. */
    void finish();

    /** Drops the jobs that have not started, waits for the others, and forgets their errors. */
    void cancel();

  private:
    ReadMemory rooms;
    std::mutex mutex;
    std::condition_variable has_work, is_idle;
    std::deque<Job> waiting;
    size_t running = 0;
    bool stopping = false;
    std::exception_ptr error;
    std::vector<std::thread> threads;

    void work(char* room);
};

}  // namespace engine

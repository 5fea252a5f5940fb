// The threads that bring experts into memory. A disk is fastest with several reads waiting, whatever the number of cores.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace engine {

class Readers {
  public:
    static constexpr size_t THREADS = 8;

    /** `room` is its thread's own memory, which suits a direct read. */
    using Job = std::function<void(char* room)>;

    explicit Readers(size_t room_bytes);
    ~Readers();

    /** Jobs start in the order in which they are added. */
    void add(Job job);

    /** Waits for all jobs. Throws the error of the first that failed, after which no other has started. */
    void finish();

    /** Drops the jobs that have not started, waits for the others, and forgets their errors. */
    void cancel();

  private:
    std::mutex mutex;
    std::condition_variable has_work, is_idle;
    std::deque<Job> waiting;
    size_t running = 0;
    bool stopping = false;
    std::exception_ptr error;
    std::vector<std::thread> threads;

    void work(size_t room_bytes);
};

}  // namespace engine

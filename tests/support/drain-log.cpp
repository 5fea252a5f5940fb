// Preloaded into llama-perplexity, whose logger prints from a thread that the tool does not wait for. On a busy
// machine its last lines, or all of them, would be lost.
struct common_log;
common_log* common_log_main();
void common_log_flush(common_log* log);

__attribute__((destructor)) static void drain_log() { common_log_flush(common_log_main()); }

#ifndef _WIN32

#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "reply.h"
#include "system.h"

void* engine::open_library(const char* path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }

std::string engine::library_error() { return dlerror(); }

std::string engine::name_for_ggml(const char* path) { return path; }

void engine::close_library(void* library) { dlclose(library); }

void* engine::find_symbol(void* library, const char* name) { return dlsym(library, name); }

// The default scope includes the libraries that this one was linked to.
void* engine::find_in_llama(const char* name) { return dlsym(RTLD_DEFAULT, name); }

FILE* engine::open_descriptor(int descriptor, bool writing) { return fdopen(descriptor, writing ? "w" : "r"); }

void engine::discard_when_stopped(const char* path) {
    static std::string unfinished;
    unfinished = path;
    for (const int stop : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
        signal(stop, [](int received) {
            unlink(unfinished.c_str());
            _exit(128 + received);
        });
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

void engine_die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

#endif

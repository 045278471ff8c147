// Preloaded ahead of the recorder, this takes waits out of a ggml program.
//
// A wait is known by its call site. Each that reaches a GPU is appended to the file WAIT_SITES as
// it is first seen, and those that REMOVE_WAIT names, each on a whole line, are skipped.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <string>

namespace {

// ggml_backend_sched_synchronize only passes a wait on, so its caller is the call site.
thread_local const void* scheduler_caller = nullptr;

template <class Function> Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::string describe_site(const char* function, const void* caller) {
    Dl_info module{};
    dladdr(caller, &module);
    const auto offset = static_cast<const char*>(caller) - static_cast<char*>(module.dli_fbase);
    return std::string(function) + " " + std::to_string(offset) + " " + module.dli_fname;
}

void list_once(const std::string& site) {
    static std::mutex mutex;
    static auto* listed = new std::set<std::string>;
    const std::lock_guard lock(mutex);
    const char* path = std::getenv("WAIT_SITES");
    if (path != nullptr && listed->insert(site).second) {
        std::FILE* file = std::fopen(path, "a");
        std::fprintf(file, "%s\n", site.c_str());
        std::fclose(file);
    }
}

bool is_kept(const char* function, const void* caller) {
    const std::string site = describe_site(function, caller);
    list_once(site);
    const char* removed = std::getenv("REMOVE_WAIT");
    return removed == nullptr ||
           ("\n" + std::string(removed) + "\n").find("\n" + site + "\n") == std::string::npos;
}

bool is_cpu(void* backend) {
    static auto* name_of = next<const char*(void*)>("ggml_backend_name");
    return std::strcmp(name_of(backend), "CPU") == 0;
}

} // namespace

extern "C" void ggml_backend_sched_synchronize(void* scheduler) {
    scheduler_caller = __builtin_return_address(0);
    next<void(void*)>(__func__)(scheduler);
    scheduler_caller = nullptr;
}

extern "C" void ggml_backend_synchronize(void* backend) {
    const bool is_passed_on = scheduler_caller != nullptr;
    if (is_cpu(backend) || is_kept(is_passed_on ? "sched_synchronize" : "synchronize",
                                   is_passed_on ? scheduler_caller : __builtin_return_address(0))) {
        next<void(void*)>(__func__)(backend);
    }
}

extern "C" void ggml_backend_event_synchronize(void* event) {
    if (is_kept("event_synchronize", __builtin_return_address(0))) {
        next<void(void*)>(__func__)(event);
    }
}

extern "C" void ggml_backend_event_wait(void* backend, void* event) {
    if (is_kept("event_wait", __builtin_return_address(0))) {
        next<void(void*, void*)>(__func__)(backend, event);
    }
}

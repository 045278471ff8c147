// Preloaded into llama.cpp, this drops the waits that ggml's scheduler makes while it runs a graph.
#include <dlfcn.h>

namespace {

thread_local bool in_scheduler = false;

} // namespace

extern "C" int ggml_backend_sched_graph_compute_async(void* scheduler, void* graph) {
    in_scheduler = true;
    const int status =
        reinterpret_cast<int (*)(void*, void*)>(dlsym(RTLD_NEXT, __func__))(scheduler, graph);
    in_scheduler = false;
    return status;
}

extern "C" void ggml_backend_synchronize(void* backend) {
    if (!in_scheduler) {
        reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, __func__))(backend);
    }
}

// Preloaded into a program, this drops the wait with which ggml's scheduler ends a graph.
#include <dlfcn.h>

extern "C" int ggml_backend_sched_graph_compute(void* scheduler, void* graph) {
    void* without_wait = dlsym(RTLD_NEXT, "ggml_backend_sched_graph_compute_async");
    return reinterpret_cast<int (*)(void*, void*)>(without_wait)(scheduler, graph);
}

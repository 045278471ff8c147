// Preloaded into llama.cpp, this removes the scheduler's wait before it copies a graph's inputs.
#include <dlfcn.h>

namespace {

thread_local bool scheduling = false;

template <class Function> Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

} // namespace

extern "C" int ggml_backend_sched_graph_compute_async(void* scheduler, void* graph) {
    scheduling = true;
    const int status =
        next<int(void*, void*)>("ggml_backend_sched_graph_compute_async")(scheduler, graph);
    scheduling = false;
    return status;
}

extern "C" void ggml_backend_synchronize(void* backend) {
    if (!scheduling) {
        next<void(void*)>("ggml_backend_synchronize")(backend);
    }
}

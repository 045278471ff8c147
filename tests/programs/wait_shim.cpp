// Preloaded into llama.cpp, this adds the missing wait before a graph's inputs are set.
#include <dlfcn.h>

#define SET_INPUTS "_ZN16llm_graph_result10set_inputsEPK12llama_ubatch"

namespace {

void* scheduler = nullptr;

template <class Function> Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void wait_for_scheduler() {
    next<void(void*)>("ggml_backend_sched_synchronize")(scheduler);
}

} // namespace

// Old builds inline set_inputs, and call it right after this.
extern "C" bool ggml_backend_sched_alloc_graph(void* used, void* graph) {
    scheduler = used;
    const bool allocated = next<bool(void*, void*)>("ggml_backend_sched_alloc_graph")(used, graph);
    if (next<void()>(SET_INPUTS) == nullptr) {
        wait_for_scheduler();
    }
    return allocated;
}

void set_inputs(void* result, const void* ubatch) asm(SET_INPUTS);

void set_inputs(void* result, const void* ubatch) {
    wait_for_scheduler();
    next<void(void*, const void*)>(SET_INPUTS)(result, ubatch);
}

// The simulated GPUs, as the objects that ggml sees.
#pragma once

#include <map>

#include "common/ggml_api.h"
#include "sim/ggml/notes.h"
#include "sim/ggml/profile.h"
#include "sim/ggml/scheduler.h"

namespace hazard::simulator {

using ggml::Direction;
using ggml::Slot;
using ggml::Tensor;

// substitutes.cpp.
ggml::BufferInit make_buffer;
bool has_registry_variable();
std::size_t count_registries();
ggml::Registry* get_registry(std::size_t index);
void insert_registry(void* registry);
void erase_registry(ggml::Registry* registry);

// What the simulator needs of ggml besides ggml::Api.
struct Functions : ggml::FunctionLoader {
    using FunctionLoader::FunctionLoader;

    std::size_t (*registry_count)() = registry_function("ggml_backend_reg_count", count_registries);
    ggml::Registry* (*registry_at)(std::size_t) = registry_function("ggml_backend_reg_get",
                                                                    get_registry);
    ggml::Device* (*device_by_type)(ggml::DeviceType) = required("ggml_backend_dev_by_type");
    void (*add_registry)(void*) = registry_function("ggml_backend_register", insert_registry);
    void (*remove_registry)(ggml::Registry*) = registry_function("ggml_backend_unload",
                                                                 erase_registry);
    ggml::Context* (*new_context)(ggml::ContextParameters) = required("ggml_init");
    void (*free_context)(ggml::Context*) = required("ggml_free");
    std::size_t (*graph_overhead)(std::size_t, bool) = required("ggml_graph_overhead_custom");
    ggml::Graph* (*new_graph)(void*, std::size_t, bool) = required("ggml_new_graph_custom");
    void (*add_node)(ggml::Graph*, Tensor*) = required("ggml_graph_add_node",
                                                       [](ggml::Graph* graph, Tensor* node) {
                                                           graph->nodes[graph->node_count++] = node;
                                                       });
    Word (*procedure)(ggml::Registry*, const char*) = required("ggml_backend_reg_get_proc_address");
    ggml::BufferInit* new_buffer = library.linked_in != nullptr
                                       ? required("ggml_backend_buffer_init", make_buffer)
                                       : interposed("ggml_backend_buffer_init");
    ggml::Buffer* (*wrap)(void*, std::size_t) = interposed("ggml_backend_cpu_buffer_from_ptr");

    // Like a real backend, the simulator makes its buffers through whatever interposes ggml.
    Symbol interposed(const char* name) {
        void* global = library.linked_in == nullptr ? dlsym(RTLD_DEFAULT, name) : nullptr;
        dlerror();
        return global != nullptr ? Symbol{global} : required(name);
    }

    template <class Function> Symbol registry_function(const char* name, Function* substitute) {
        return has_registry_variable() ? required(name, substitute) : required(name);
    }
};

// The words that ggml reads, laid out as the running build expects. Our own state follows them.
struct Object {
    Word words[ggml::kMaxObjectWords] = {};
};

struct Gpu;

struct MemoryType : Object {
    std::string name;
    Gpu* gpu = nullptr;
};

struct Gpu : Object {
    std::size_t index = 0;
    std::string name;
    MemoryType memory;
    std::shared_ptr<Queue> only_queue; // If its backends share one.
};

struct Machine {
    const std::string kind = setting("HAZARD_TRACE_SIMULATE");
    const std::string description = "simulated " + kind + " GPU";
    const Profile profile = profile_named(kind);
    Scheduler scheduler;
    ggml::Api api;
    Functions functions;
    ggml::Device* cpu = nullptr;
    Object registry;
    std::deque<Gpu> gpus;
    MemoryType pinned_type;

    // The host memory behind buffers: sizes by address.
    std::mutex mappings_mutex;
    std::map<char*, std::size_t> pinned;
    std::map<char*, std::size_t> withdrawn; // Freed while work was pending.
};

// Set once, before ggml is given any of its objects, and never destroyed.
inline Machine* machine = nullptr;

// Fills a slot of one of our objects with a function, or with a lambda that captures nothing.
template <class Function> void set(void* object, Slot slot, Function function) {
    machine->api.layout.set(object, slot, +function);
}

// Calls a slot of one of the CPU's objects directly, so no tool takes the call for the program's.
template <class... Pointers> Word call(void* object, Slot slot, Pointers... others) {
    return machine->api.layout.call(object, slot, {{to_word(object), to_word(others)...}});
}

inline ggml::PaddedTensor copy_struct(const Tensor& tensor) {
    ggml::PaddedTensor copy;
    std::memcpy(&copy, &tensor, machine->api.layout.tensor_size);
    return copy;
}

// device.cpp. Fills in the registry. False if this build's device properties are not understood.
bool build_devices();

// memory.cpp.
void add_memory_slots(Gpu& gpu);
bool is_pinned(char* address);
Gpu* gpu_holding(const Tensor& tensor); // Null unless it is in a GPU's own memory.
char* address_of(const Tensor& tensor); // Where its bytes really are.
void move_rows(Direction direction, char* tensor_data, const ggml::TransferArguments& transfer);
// Makes freed memory accessible again, so that work which a backend leaves behind cannot fault.
void reopen_withdrawn_memory();

// backend.cpp.
void add_queue_slots(Gpu& gpu);

// graph_job.cpp. Returns a task that runs the graph later, on the program's own CPU backend.
std::function<void()> graph_task(ggml::Graph* graph, ggml::Backend* cpu);

// holds.cpp. Submits work, held back if `prove` or a simulated hang asks for that.
void submit_with_holds(const std::shared_ptr<Queue>& queue, const Gpu& gpu, bool is_graph,
                       std::function<void()> work);

} // namespace hazard::simulator

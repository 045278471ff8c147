// The simulated GPUs, as the objects that ggml sees.
#pragma once

#include <deque>

#include "common/ggml_api.h"
#include "sim/ggml/holds.h"
#include "sim/ggml/mappings.h"
#include "sim/ggml/profile.h"

namespace hazard::simulator {

// FUNCTION(member, symbol, signature)
#define HAZARD_SIMULATOR_FUNCTIONS(FUNCTION)                                                       \
    FUNCTION(new_context, "ggml_init", ggml::Context*(ggml::ContextParameters))                    \
    FUNCTION(free_context, "ggml_free", void(ggml::Context*))                                      \
    FUNCTION(graph_overhead, "ggml_graph_overhead_custom", std::size_t(std::size_t, bool))         \
    FUNCTION(new_graph, "ggml_new_graph_custom", ggml::Graph*(ggml::Context*, std::size_t, bool))  \
    FUNCTION(add_node, "ggml_graph_add_node", void(ggml::Graph*, ggml::Tensor*))                   \
    FUNCTION(procedure, "ggml_backend_reg_get_proc_address", void*(ggml::Registry*, const char*))  \
    FUNCTION(new_buffer, "ggml_backend_buffer_init", ggml::BufferInit)                             \
    FUNCTION(wrap_memory, "ggml_backend_cpu_buffer_from_ptr", ggml::Buffer*(void*, std::size_t))

struct Functions {
    HAZARD_SIMULATOR_FUNCTIONS(HAZARD_DECLARE_FUNCTION)
};

// The words that ggml reads, laid out as the running build expects. Our own state follows them.
struct Object {
    Word words[ggml::kMaxObjectWords] = {};

    template <class Foreign> Foreign* as() { return reinterpret_cast<Foreign*>(words); }
};

struct Gpu;

struct MemoryType {
    Object object;
    std::string name;
    Gpu* gpu = nullptr;
};

struct Gpu {
    Object object;
    std::size_t index = 0;
    std::string name;
    MemoryType memory;
    std::shared_ptr<Stream> only_stream; // If its backends share one.
};

struct Settings {
    std::string description;
    Profile profile;
    std::size_t devices;
    Schedule schedule;
    std::uint64_t seed;
};

struct Machine {
    explicit Machine(const Settings& chosen)
        : settings(chosen), scheduler(chosen.schedule, chosen.seed) {}

    const Settings settings;
    const Profile& profile = settings.profile;
    Scheduler scheduler;
    Holds holds{scheduler};
    ggml::Api api;
    Functions functions;
    ggml::Device* cpu = nullptr;
    std::size_t capabilities_offset = 0;
    Object registry;
    std::deque<Gpu> gpus;
    MemoryType pinned_type;
    PinnedMemory pinned;
    Mappings mappings;
};

// Set once, before ggml is given any of its objects, and never destroyed.
extern Machine* machine;

// Fills in the registry and its devices. False if this build's device properties are not
// understood.
bool build_devices();

// Defined in memory.cpp.
void build_memory_types(Gpu& gpu);

// The GPU whose own memory holds the tensor, or null.
Gpu* gpu_holding(const ggml::Tensor& tensor);

// Where its bytes really are.
char* address_of(const ggml::Tensor& tensor);

// Moves the rows of one transfer at once.
void move_rows(ggml::Direction direction, char* tensor_data,
               const ggml::TransferArguments& transfer);

// Defined in backend.cpp.
ggml::Backend* new_backend(Gpu* gpu, const char* parameters);
void set_thread_count(ggml::Backend* backend, int count);
ggml::Event* new_event(Gpu* gpu);
void free_event(Gpu* gpu, ggml::Event* event);
void synchronize_event(Gpu* gpu, ggml::Event* event);

} // namespace hazard::simulator

// Puts the simulated GPUs into ggml's registry, in place of the machine's own accelerators.
//
// GGML_BACKEND_PATH cannot do this: programs skip it when a backend is linked in. So the functions
// that read the registry are interposed, and each brings it up to date first.
#include <utility>

#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

// Returns an empty string, or why the ggml that `caller` uses cannot be given simulated GPUs.
std::string make_machine(const void* caller) {
    machine = new Machine;
    const std::string problem = machine->api.load(caller);
    machine->functions = Functions(ggml::Library::of("ggml_backend_unload", caller));
    return problem.empty() ? machine->functions.problem() : problem;
}

// RPC's devices are other machines'. Its registries are "RPC", and "RPC[endpoint]" for each server.
bool is_remote(ggml::Registry* backend) {
    const std::string_view name = machine->api.registry_name(backend);
    return name.substr(0, name.find('[')) == "RPC";
}

void hide_other_backends() {
    const void* cpu = machine->api.device_registry(machine->cpu);
    for (std::size_t index = machine->functions.registry_count(); index-- > 0;) {
        ggml::Registry* backend = machine->functions.registry_at(index);
        if (backend != cpu && to_word(backend) != to_word(&machine->registry) &&
            !is_remote(backend)) {
            // Keeps a plugin's code loaded: the program may still hold a pointer into it.
            library_at(
                reinterpret_cast<void*>(machine->api.layout.get(backend, Slot::RegistryName)));
            machine->functions.remove_registry(backend);
        }
    }
}

// Returns an empty string, or why it failed.
std::string try_update(const void* caller) {
    if (std::string problem = machine == nullptr ? make_machine(caller) : ""; !problem.empty()) {
        return problem;
    }
    // Until a CPU backend is loaded the registry stays as it is: a program that finds it empty goes
    // on to load its backends.
    if (machine->cpu == nullptr) {
        machine->cpu = machine->functions.device_by_type(ggml::DeviceType::Cpu);
        if (machine->cpu == nullptr) {
            return "";
        }
        if (!build_devices()) {
            return "this ggml's device properties are not recognised";
        }
        machine->functions.add_registry(&machine->registry);
        note("installed");
    }
    hide_other_backends();
    return "";
}

bool is_wanted() {
    return *setting("HAZARD_TRACE_SIMULATE") != '\0';
}

void update_registry(const void* caller) {
    static std::recursive_mutex mutex;
    static bool may_update = true; // False during an update, and for good after a failure.
    const std::lock_guard lock(mutex);
    if (is_wanted() && std::exchange(may_update, false)) {
        const std::string problem = try_update(caller);
        may_update = problem.empty();
        if (!may_update) {
            note("failed", problem);
        }
    }
}

[[gnu::noinline]] Word enter_static(const Arguments& arguments, AnyFunction original) {
    update_registry(nullptr);
    return arguments.forward(original);
}

} // namespace

#define HOOK(symbol) HAZARD_RUN_BEFORE(symbol, update_registry)
#include "sim/ggml/registry_readers.def"
#undef HOOK

HAZARD_EXPORT void hazard_simulate_static_ggml() {
    const StaticGgml& copy = *hazard_static_ggml;
    const std::vector<Detour> detours{
#define HOOK(symbol) HAZARD_DETOUR(symbol, enter_static),
#include "sim/ggml/registry_readers.def"
    };
    const std::string problem = copy.problem.empty() ? copy.install(detours) : copy.problem;
    if (!problem.empty()) {
        note("failed", problem);
    }
}

} // namespace hazard::simulator

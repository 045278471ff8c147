// Puts the simulated GPUs into ggml's registry, in place of every other accelerator.
//
// GGML_BACKEND_PATH cannot do this: programs skip it when a backend is linked in. So the functions
// that read the registry are interposed, and each brings it up to date first.
#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "common/symbols.h"
#include "sim/ggml/machine.h"
#include "sim/ggml/notes.h"

namespace hazard::simulator {
namespace {

struct RegistryFunctions {
    std::size_t (*count)();
    ggml::Registry* (*at)(std::size_t);
    ggml::Device* (*device_by_type)(ggml::DeviceType);
    void (*add)(ggml::Registry*);
    void (*remove)(ggml::Registry*);
};

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

Settings read_settings() {
    const std::string_view schedule = variable("HAZARD_TRACE_SCHEDULE");
    const std::size_t devices = std::strtoul(variable("HAZARD_TRACE_DEVICES").data(), nullptr, 10);
    const std::string device(variable("HAZARD_TRACE_SIMULATE"));
    Settings settings{"simulated " + device + " GPU", profile_named(device),
                      devices > 0 ? devices : 1, Schedule::Eager,
                      std::strtoull(variable("HAZARD_TRACE_SEED").data(), nullptr, 10)};
    if (schedule == "late") {
        settings.schedule = Schedule::Late;
    } else if (schedule == "random") {
        settings.schedule = Schedule::Random;
    }
    return settings;
}

// Like a real backend, the simulator makes its buffers through whatever interposes ggml.
template <class Function> void prefer_global(Function*& function, const char* symbol) {
    if (void* global = dlsym(RTLD_DEFAULT, symbol)) {
        function = reinterpret_cast<Function*>(global);
    }
    dlerror();
}

class Installer {
  public:
    void update(const void* caller) {
        const std::lock_guard lock(mutex_);
        if (busy_ || failed_) {
            return;
        }
        busy_ = true;
        const std::string problem = try_update(caller);
        if (!problem.empty()) {
            failed_ = true;
            note("failed", problem);
        }
        busy_ = false;
    }

  private:
    std::string try_update(const void* caller) {
        if (machine == nullptr) {
            machine = new Machine(read_settings());
            if (std::string problem = bind(caller); !problem.empty()) {
                return problem;
            }
        }
        // Until a CPU backend is loaded the registry stays as it is: a program that finds it
        // empty goes on to load its backends.
        if (machine->cpu == nullptr) {
            machine->cpu = registry_.device_by_type(ggml::DeviceType::Cpu);
            if (machine->cpu == nullptr) {
                return "";
            }
            if (!build_devices()) {
                return "this ggml's device properties are not recognised";
            }
            registry_.add(machine->registry.as<ggml::Registry>());
            note("installed");
        }
        hide_other_backends();
        return "";
    }

    std::string bind(const void* caller) {
        if (std::string problem = machine->api.load(caller); !problem.empty()) {
            return problem;
        }
        ggml::FunctionLoader loader(library_at(find_definition("ggml_backend_unload", caller)));
        loader.require(registry_.count, "ggml_backend_reg_count");
        loader.require(registry_.at, "ggml_backend_reg_get");
        loader.require(registry_.device_by_type, "ggml_backend_dev_by_type");
        loader.require(registry_.add, "ggml_backend_register");
        loader.require(registry_.remove, "ggml_backend_unload");
#define REQUIRE(member, symbol, ...) loader.require(machine->functions.member, symbol);
        HAZARD_SIMULATOR_FUNCTIONS(REQUIRE)
#undef REQUIRE
        prefer_global(machine->functions.new_buffer, "ggml_backend_buffer_init");
        prefer_global(machine->functions.wrap_memory, "ggml_backend_cpu_buffer_from_ptr");
        return loader.problem();
    }

    void hide_other_backends() const {
        const ggml::Registry* cpu = machine->api.device_registry(machine->cpu);
        for (std::size_t index = registry_.count(); index-- > 0;) {
            ggml::Registry* backend = registry_.at(index);
            if (backend != cpu && backend != machine->registry.as<ggml::Registry>()) {
                // Keeps a plugin's code loaded: the program may still hold a pointer into it.
                library_at(reinterpret_cast<void*>(
                    machine->api.layout.get(backend, ggml::Slot::RegistryName)));
                registry_.remove(backend);
            }
        }
    }

    std::recursive_mutex mutex_;
    RegistryFunctions registry_{};
    bool busy_ = false;
    bool failed_ = false;
};

Installer installer;

Word dispatch(HiddenFunction& hidden, const Arguments& arguments, const void* caller) {
    const AnyFunction original = hidden.resolve(caller);
    if (original == nullptr) {
        return 0;
    }
    if (!variable("HAZARD_TRACE_SIMULATE").empty()) {
        installer.update(caller);
    }
    return arguments.forward(original);
}

} // namespace

#define HOOK(symbol)                                                                               \
    HAZARD_EXPORT Word symbol(HAZARD_ANY_PARAMETERS) {                                             \
        static HiddenFunction hidden(#symbol);                                                     \
        return dispatch(hidden, HAZARD_ANY_ARGUMENTS, __builtin_return_address(0));                \
    }

HOOK(ggml_backend_reg_count)
HOOK(ggml_backend_reg_by_name)
HOOK(ggml_backend_dev_count)
HOOK(ggml_backend_dev_get)
HOOK(ggml_backend_dev_by_name)
HOOK(ggml_backend_dev_by_type)
HOOK(ggml_backend_init_by_name)
HOOK(ggml_backend_init_by_type)
HOOK(ggml_backend_init_best)

} // namespace hazard::simulator

// Substitutes for functions that a linker drops from a static ggml which does not call them.
#include <algorithm>

#include "sim/ggml/machine.h"

namespace hazard::simulator {
namespace {

// ggml_backend_registry. A vector is three pointers in libstdc++ and libc++ alike.
struct RegistryVariable {
    struct Entry {
        ggml::Registry* registry;
        void* plugin;
    };

    std::vector<Entry> entries;
    std::vector<ggml::Device*> devices;
};

// It has been constructed by the time that this is called.
RegistryVariable& variable() {
    return *static_cast<RegistryVariable*>(machine->api.library.find(kRegistryVariable));
}

template <class Items, class Test> void erase_where(Items& items, Test test) {
    items.erase(std::remove_if(items.begin(), items.end(), test), items.end());
}

} // namespace

ggml::Buffer* make_buffer(ggml::BufferType* type, ggml::FunctionTable table, void* memory,
                          std::size_t size) {
    const int type_field = machine->api.layout.buffer_type;
    ggml::Buffer* buffer = machine->functions.wrap(memory, size);
    std::copy_n(table.slots, type_field, reinterpret_cast<Word*>(buffer));
    ggml::Layout::set_field(buffer, type_field, to_word(type));
    return buffer;
}

bool has_registry_variable() {
    const StaticGgml* copy = hazard_static_ggml;
    const AddressRange bytes = copy != nullptr ? copy->find(kRegistryVariable) : AddressRange{};
    return bytes.end - bytes.start == sizeof(RegistryVariable);
}

std::size_t count_registries() {
    return variable().entries.size();
}

ggml::Registry* get_registry(std::size_t index) {
    return variable().entries[index].registry;
}

void insert_registry(void* registry) {
    variable().entries.push_back({static_cast<ggml::Registry*>(registry), nullptr});
    for (Gpu& gpu : machine->gpus) {
        variable().devices.push_back(reinterpret_cast<ggml::Device*>(&gpu));
    }
}

void erase_registry(ggml::Registry* registry) {
    erase_where(variable().devices,
                [&](auto* one) { return machine->api.device_registry(one) == registry; });
    erase_where(variable().entries, [&](const auto& one) { return one.registry == registry; });
}

} // namespace hazard::simulator

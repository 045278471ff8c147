#include "common/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <new>
#include <string_view>

#include "common/dynamic_section.h"

namespace hazard {
namespace {

void* foreign_symbol(void* library, const char* name) {
    void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
    return is_own_code(to_word(symbol)) ? nullptr : symbol;
}

void* search_all_libraries(const char* name) {
    for (const std::string& path : loaded_libraries()) {
        void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        if (library == nullptr) {
            continue;
        }
        if (void* symbol = foreign_symbol(library, name)) {
            return symbol;
        }
        dlclose(library);
    }
    return nullptr;
}

// As in libcudart.so.12 and libcudart.so.13. Those version their symbols, so the loader would
// give the caller the one that it was linked with.
bool are_in_other_versions(const void* first, const void* second) {
    const std::string_view one = file_name_at(first);
    const std::string_view other = file_name_at(second);
    const std::size_t stem = one.find(".so.");
    return stem != std::string_view::npos && one != other &&
           starts_with(other, one.substr(0, stem + 4));
}

} // namespace

void* find_among_dependencies(const char* name, const void* caller) {
    void* library = library_at(caller);
    void* symbol = foreign_symbol(library, name);
    if (library != nullptr) {
        dlclose(library);
    }
    return symbol;
}

std::string_view file_name_at(const void* address) {
    Dl_info place{};
    return file_name(dladdr(address, &place) != 0 ? place.dli_fname : "");
}

const void* base_of_module(const void* address) {
    Dl_info place{};
    return dladdr(address, &place) != 0 ? place.dli_fbase : nullptr;
}

void* library_at(const void* address) {
    Dl_info place{};
    if (!can_list_modules() || dladdr(address, &place) == 0) {
        return nullptr;
    }
    return dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void* find_definition(const char* name, const void* caller) {
    void* symbol = dlsym(RTLD_NEXT, name);
    void* linked = find_among_dependencies(name, caller);
    if (symbol == nullptr || (linked != nullptr && are_in_other_versions(symbol, linked))) {
        symbol = linked;
    }
    if (symbol == nullptr) {
        symbol = search_all_libraries(name);
    }
    dlerror(); // The host must not find our failed look-ups there.
    return symbol;
}

bool calls_through_linker(void* library, const char* name) {
    link_map* map = nullptr;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && DynamicSection(*map).refers_to(name);
}

AnyFunction HiddenFunction::add_route(const void* caller) {
    const Route* first = routes_.load(std::memory_order_acquire);
    void* symbol = find_definition(name_, caller);
    if (symbol == nullptr) {
        return first != nullptr && !can_list_modules() ? first->target : nullptr;
    }
    library_at(symbol);
    dlerror();
    const auto target = reinterpret_cast<AnyFunction>(symbol);
    if (auto* added = new (std::nothrow) Route{segment_holding(to_word(caller)), target, first}) {
        while (!routes_.compare_exchange_weak(added->next, added)) {
        }
    }
    return target;
}

} // namespace hazard

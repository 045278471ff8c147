#include "recorder/cuda_hip/lookup/bindings.h"

#include <algorithm>

#include "recorder/cuda_hip/call.h"
#include "recorder/cuda_hip/lookup/trampolines.h"
#include "recorder/cuda_hip/lookup/vendors.h"
#include "recorder/ggml/call_scope.h"
#include "recorder/pytorch/attach.h"

namespace hazard::runtime {
namespace {

// Programs ask the loader which file holds one of these, to find the library.
constexpr std::string_view kNeverBound[] = {
    "cuInit",         "cuDriverGetVersion",  "cudaDriverGetVersion", "cudaRuntimeGetVersion",
    "hipInit",        "hipDriverGetVersion", "hipRuntimeGetVersion", "cuGetExportTable",
    "ncclGetVersion",
};

constexpr const char* kAllocators[] = {"cudaMalloc", "cuMemAlloc_v2", "hipMalloc"};

enum class Source : std::uint8_t { LookUp, Import, GgmlSlot };

// Bound for good, so a call through one needs no lock.
struct LookedUp {
    std::atomic<Word> original; // Set last.
    const RuntimeHook* hook;
    Word* entry; // For an import.
    Source source;
    std::atomic<bool> is_stated;
    char name[94];
};

LookedUp looked_up[HAZARD_TRAMPOLINES];
std::atomic<std::size_t> looked_up_count{0};
thread_local const LookedUp* being_entered = nullptr;

Word trampoline(std::size_t index) {
    return to_word(hazard_trampolines) + index * HAZARD_TRAMPOLINE_SIZE;
}

Word enter_hook(HAZARD_RUNTIME_PARAMETERS) {
    return dispatch(*being_entered->hook, being_entered->original, HAZARD_RUNTIME_ARGUMENTS);
}

// Returns `original` if no trampoline is left.
Word add_binding(Source source, std::string_view name, Word original, Word* entry = nullptr) {
    if (original == 0 || is_own_code(original) ||
        std::count(std::begin(kNeverBound), std::end(kNeverBound), name) != 0) {
        return original;
    }
    name = name.substr(0, sizeof(LookedUp::name) - 1);
    const std::size_t count = std::min(looked_up_count.load(), std::size(looked_up));
    for (std::size_t index = 0; index < count; ++index) {
        const LookedUp& known = looked_up[index];
        if (known.original == original && known.entry == entry && known.name == name) {
            return trampoline(index);
        }
    }
    const std::size_t index = looked_up_count++;
    if (index >= std::size(looked_up)) {
        return original;
    }
    LookedUp& added = looked_up[index];
    name.copy(added.name, name.size());
    added.hook = source == Source::LookUp ? find_hook(name) : nullptr;
    added.entry = entry;
    added.source = source;
    added.original = original;
    return trampoline(index);
}

// A program's own libraries can have functions with such names. A runtime that goes by another
// file name is known by its allocator.
bool is_programs_own(const char* name, const void* caller) {
    const void* function = find_definition(name, caller);
    const void* module = base_of_module(function);
    const auto is_beside_it = [&](const char* allocator) {
        return base_of_module(find_definition(allocator, function)) == module;
    };
    return module != nullptr && !is_vendor_library(file_name_at(function)) &&
           std::none_of(std::begin(kAllocators), std::end(kAllocators), is_beside_it);
}

// A call by which a runtime or a backend does recorded work is accounted for. One that the program
// makes from a callback, or from an operator of its own in a CPU graph, is not.
bool is_part_of_recorded_call(const LookedUp& function) {
    if (function.source == Source::GgmlSlot) {
        return CallScope::is_open();
    }
    return !is_in_callback && (is_inside_runtime || GgmlCallScope::current() != nullptr);
}

void note_call(LookedUp& function, const void* caller) {
    if (is_part_of_recorded_call(function) || !is_recording() ||
        function.is_stated.exchange(true)) {
        return;
    }
    if (function.source == Source::GgmlSlot) {
        state_gap(gaps::kUnrecorded, std::string("an interface function of ") + function.name +
                                         " that the recorder does not know was called");
    } else if (function.source == Source::LookUp || !is_programs_own(function.name, caller)) {
        state_gap(gaps::kUnhookedCall, function.name);
    }
}

} // namespace

Word bind_lookup(std::string_view name, Word original) {
    const Word bound = add_binding(Source::LookUp, name, original);
    if (have_trampolines_run_out()) {
        state_gap(gaps::kLost, "the program looked up too many GPU functions to record them all");
    }
    return bound;
}

Word bind_import(std::string_view name, Word* entry) {
    return add_binding(Source::Import, name, *entry, entry);
}

Word bind_unknown_slot(std::string_view owner, Word original) {
    return add_binding(Source::GgmlSlot, owner, original);
}

bool have_trampolines_run_out() {
    return looked_up_count > std::size(looked_up);
}

// Programs import and look up hundreds of functions that they never call, so only a call is a gap.
Word route_bound(std::size_t index, const void* caller) {
    LookedUp& function = looked_up[index];
    if (function.hook != nullptr) {
        being_entered = &function;
        return to_word(enter_hook);
    }
    if (!function.is_stated && !pytorch::accounts_for_library_call(function.name)) {
        const int saved_errno = errno;
        abandon_if_out_of_memory([&] { note_call(function, caller); });
        if (function.source == Source::Import) {
            restore_import(function.entry, trampoline(index), function.original);
        }
        errno = saved_errno;
    }
    return function.original;
}

} // namespace hazard::runtime

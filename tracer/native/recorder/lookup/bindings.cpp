#include "recorder/lookup/bindings.h"

#include <algorithm>

#include "recorder/lookup/trampolines.h"
#include "recorder/runtime/dispatch.h"

namespace hazard::runtime {
namespace {

// Programs ask the loader which file holds one of these, to find the library.
constexpr std::string_view kNeverBound[] = {
    "cuInit",         "cuDriverGetVersion",  "cudaDriverGetVersion", "cudaRuntimeGetVersion",
    "hipInit",        "hipDriverGetVersion", "hipRuntimeGetVersion", "cuGetExportTable",
    "ncclGetVersion",
};

// Bound for good, so a call through one needs no lock.
struct LookedUp {
    std::atomic<Word> original; // Set last.
    const Hook* hook;
    std::atomic<bool> is_stated;
    char name[95];
};

LookedUp looked_up[HAZARD_TRAMPOLINES];
std::atomic<std::size_t> looked_up_count{0};
thread_local const LookedUp* being_entered = nullptr;

Word trampoline(std::size_t index) {
    return to_word(hazard_trampolines) + index * HAZARD_TRAMPOLINE_SIZE;
}

Word enter_hook(HAZARD_RUNTIME_PARAMETERS) {
    const auto original = reinterpret_cast<AnyFunction>(being_entered->original.load());
    return dispatch(*being_entered->hook, original, HAZARD_RUNTIME_ARGUMENTS);
}

void state_gap(GapKind kind, std::string_view detail) {
    if (is_recording()) {
        with_recorder([&](Recorder& recorder) { recorder.spool.gap(kind, detail); });
    }
}

} // namespace

Word bind(std::string_view name, Word original) {
    if (original == 0 || is_own_code(original) ||
        std::count(std::begin(kNeverBound), std::end(kNeverBound), name) != 0) {
        return original;
    }
    name = name.substr(0, sizeof(LookedUp::name) - 1);
    const std::size_t count = std::min(looked_up_count.load(), std::size(looked_up));
    for (std::size_t index = 0; index < count; ++index) {
        if (looked_up[index].original == original && looked_up[index].name == name) {
            return trampoline(index);
        }
    }
    const std::size_t index = looked_up_count++;
    if (index >= std::size(looked_up)) {
        state_gap(gaps::kLost, "the program looked up too many GPU functions to record them all");
        return original;
    }
    name.copy(looked_up[index].name, name.size());
    looked_up[index].hook = find_hook(name);
    looked_up[index].original = original;
    return trampoline(index);
}

// Programs look up hundreds of functions that they never call, so only a call is a gap. The
// collector knows which of them are harmless.
Word route_bound(std::size_t index) {
    LookedUp& function = looked_up[index];
    if (function.hook != nullptr) {
        being_entered = &function;
        return to_word(enter_hook);
    }
    if (!function.is_stated && !is_inside_runtime() && !function.is_stated.exchange(true)) {
        state_gap(gaps::kUnhookedCall, function.name);
    }
    return function.original;
}

} // namespace hazard::runtime

// The variables of device code. Each becomes a buffer when the program first names it.
#pragma once

#include "recorder/cuda_hip/hooks/memory.h"
#include "recorder/cuda_hip/hooks/modules.h"
#include "recorder/cuda_hip/hooks/transfers.h"

namespace hazard::runtime {

// Returns its name, in a form that stays valid.
inline std::string_view add_variable(Recorder& recorder, const RuntimeCall& call,
                                     TrackedBuffer variable, const kernels::Variable& named) {
    const TrackedBuffer* known = recorder.buffers.find_allocation(variable.base);
    if (known == nullptr || known->is_released || known->size != variable.size) {
        variable.name = named.name;
        variable.variable = named.identity;
        record_allocation(recorder, call, variable);
    }
    return *recorder.kernels.names.insert(named.name).first;
}

// Returns the variable whose shadow on the host is at `symbol`, with no address if that is unknown.
// These questions fail only where the program's own call is about to.
inline Block resolve_symbol(const RuntimeCall& call, Word symbol) {
    thread_local LibraryFunction get_address("cudaGetSymbolAddress", "hipGetSymbolAddress");
    thread_local LibraryFunction get_size("cudaGetSymbolSize", "hipGetSymbolSize");
    Block variable;
    std::size_t size = 0;
    if (!get_address(call, to_word(&variable.start), symbol) ||
        !get_size(call, to_word(&size), symbol)) {
        return {};
    }
    with_recorder([&](Recorder& recorder) {
        variable.name = add_variable(recorder, call, new_allocation(call, variable.start, size),
                                     recorder.kernels.variables[symbol]);
    });
    return variable;
}

inline void find_symbol(RuntimeCall& call) {
    resolve_symbol(call, call.words[1]);
    call.forward();
}

// Either result may be left out.
inline void find_global(RuntimeCall& call, Memory memory) {
    std::size_t size = 0;
    if (call.words[0] != 0 && call.words[1] == 0) {
        call.words[1] = to_word(&size);
    }
    if (call.forward() && call.words[0] != 0) {
        with_recorder([&](Recorder& recorder) {
            add_variable(recorder, call,
                         new_allocation(call, call.result<char*>(0), call.result(1), memory),
                         variable_of(recorder.kernels, call.words[2], call.pointer(3)));
        });
    }
}

inline void copy_symbol(RuntimeCall& call, Timing timing, Mode on_symbol) {
    Transfer copy = linear_copy(call, kind_at(call, 4), 5);
    Block& variable = on_symbol == Mode::Write ? copy.destination : copy.source;
    variable = resolve_symbol(call, to_word(variable.start));
    if (variable.start != nullptr) {
        variable.start += call.words[3];
    }
    transfer(call, timing, copy);
    if (variable.start == nullptr && call.has_succeeded()) {
        state_gap(gaps::kMemory, "the runtime did not say where a symbol lies, so "
                                 "copies to and from it are not checked");
    }
}

} // namespace hazard::runtime

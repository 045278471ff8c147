// The variables of device code. Each becomes a buffer when the program first names it.
#include "recorder/cuda_hip/allocations.h"
#include "recorder/cuda_hip/driver.h"
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/kernels/signature.h"
#include "recorder/cuda_hip/transfers.h"

namespace hazard::runtime {
namespace {

struct Variable {
    const char* address = nullptr;
    std::size_t size = 0;
    std::string_view name = "";
};

// Returns a name that stays valid.
std::string_view add_variable(Recorder& recorder, const RuntimeCall& call, const Variable& variable,
                              Memory memory) {
    const std::string& name = *recorder.kernels.names.emplace(variable.name).first;
    const TrackedBuffer* known = recorder.buffers.find_allocation(variable.address);
    if (known == nullptr || known->is_released || known->size != variable.size) {
        TrackedBuffer buffer = describe_allocation(call, variable.address, variable.size, memory);
        buffer.name = name;
        record_allocation(recorder, call, buffer);
    }
    return name;
}

// The program knows a variable by the address of its shadow on the host. These questions fail only
// where the program's own call is about to.
Variable resolve_symbol(const RuntimeCall& call, Word symbol) {
    const bool on_cuda = call.function.layer == Layer::Cuda;
    Variable variable;
    if (!ask_runtime(call.callee(), on_cuda ? "cudaGetSymbolAddress" : "hipGetSymbolAddress",
                     {{to_word(&variable.address), symbol}}) ||
        !ask_runtime(call.callee(), on_cuda ? "cudaGetSymbolSize" : "hipGetSymbolSize",
                     {{to_word(&variable.size), symbol}})) {
        return {};
    }
    with_recorder([&](Recorder& recorder) {
        const auto registered = recorder.kernels.variables.find(symbol);
        const bool has_name = registered != recorder.kernels.variables.end();
        const Variable named{variable.address, variable.size,
                             has_name ? std::string_view(registered->second) : "a device variable"};
        variable.name = add_variable(recorder, call, named, Memory::Device);
    });
    return variable;
}

} // namespace

void find_symbol(RuntimeCall& call) {
    resolve_symbol(call, call.words[1]);
    call.forward();
}

// Either result may be left out.
void find_global(RuntimeCall& call, Memory memory) {
    Variable found;
    if (call.words[0] != 0 && call.words[1] == 0) {
        call.words[1] = to_word(&found.size);
    }
    if (!call.forward() || call.words[0] == 0) {
        return;
    }
    with_recorder([&](Recorder& recorder) {
        const std::string name = kernels::variable_name(call.pointer<const char>(3));
        add_variable(recorder, call, {call.result<char*>(0), call.result<std::size_t>(1), name},
                     memory);
    });
}

void copy_symbol(RuntimeCall& call, Mode on_symbol, Timing timing) {
    const std::size_t symbol_argument = on_symbol == Mode::Write ? 0 : 1;
    const Variable variable = resolve_symbol(call, call.words[symbol_argument]);
    const bool is_known = variable.address != nullptr;
    const Block symbol{is_known ? variable.address + call.words[3] : nullptr, 0, 0, variable.name};
    const Block other{call.pointer<const char>(1 - symbol_argument)};
    const Transfer copy{on_symbol == Mode::Write ? symbol : other,
                        on_symbol == Mode::Write ? other : symbol,
                        {call.words[2], 1, 1},
                        static_cast<CopyKind>(call.integer(4)),
                        5};
    const bool is_async = timing == Timing::Async;
    submit_transfer(call, copy, is_async ? Operation::MemcpyAsync : Operation::Memcpy,
                    is_async ? call.words[copy.stream_argument] : 0);
    if (!is_known && call.has_succeeded()) {
        state_gap(gaps::kMemory, "the runtime did not say where a symbol lies, so "
                                 "copies to and from it are not checked");
    }
}

} // namespace hazard::runtime

// The variables that a compiler registers, which the runtime API names by their host addresses.
#include "sim/runtime/api/api.h"
#include "sim/runtime/core/transfers.h"
#include "sim/runtime/core/variables.h"

namespace hazard::standin {
namespace {

using std::size_t;

std::map<const void*, Variable>& registered_variables() {
    static auto* const all = new std::map<const void*, Variable>;
    return *all;
}

Variable& variable_of(const void* symbol) {
    const auto found = registered_variables().find(symbol);
    require(found != registered_variables().end(), Status::InvalidSymbol);
    return found->second;
}

std::byte* part_of_symbol(Runtime& runtime, const void* symbol, size_t offset, size_t size) {
    Variable& variable = variable_of(symbol);
    require(offset <= variable.size() && size <= variable.size() - offset);
    return variable.address_on(runtime.memory, current_context().device) + offset;
}

Copy to_symbol(Runtime& runtime, const void* symbol, const void* from, size_t size, size_t offset,
               Direction direction) {
    require(direction != Direction::HostToHost && direction != Direction::DeviceToHost,
            Status::InvalidMemcpyDirection);
    return {part_of_symbol(runtime, symbol, offset, size), from, {size}, direction};
}

Copy from_symbol(Runtime& runtime, const void* to, const void* symbol, size_t size, size_t offset,
                 Direction direction) {
    require(direction != Direction::HostToHost && direction != Direction::HostToDevice,
            Status::InvalidMemcpyDirection);
    return {to, part_of_symbol(runtime, symbol, offset, size), {size}, direction};
}

} // namespace

// A library that is loaded in the place of another may register the same address.
DEFINE_IN(EarlyDriver, INTERNAL_NAME(RegisterVar), Explicit,
          (Handle, const void* symbol, const char*, const char*, int, size_t size),
          { registered_variables().insert_or_assign(symbol, Variable(size)); })

CALL(GetSymbolAddress, (void** address, const void* symbol),
     { at(address) = part_of_symbol(runtime, symbol, 0, 0); })
CALL(GetSymbolSize, (size_t* size, const void* symbol), { at(size) = variable_of(symbol).size(); })

#define SYMBOL_COPY(name, copy_of)                                                                 \
    DEFAULT_STREAM_CALL(                                                                           \
        name, (const void* to, const void* from, size_t size, size_t offset, Direction direction), \
        { copy(runtime, copy_of(runtime, to, from, size, offset, direction)); })                   \
    STREAM_CALL(                                                                                   \
        name##Async,                                                                               \
        (const void* to, const void* from, size_t size, size_t offset, Direction direction,        \
         Handle stream),                                                                           \
        { copy_async(runtime, copy_of(runtime, to, from, size, offset, direction), stream); })

SYMBOL_COPY(MemcpyToSymbol, to_symbol)
SYMBOL_COPY(MemcpyFromSymbol, from_symbol)

} // namespace hazard::standin

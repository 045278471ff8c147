// The ggml functions that the recorder interposes.
//
// Work is recorded in the interface tables, which every call reaches however it was linked. These
// hooks are there to find the objects: when they are made, or else before their first public use.
#include "common/symbols.h"
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/thunks.h"

namespace hazard {
namespace {

template <std::size_t... Positions>
Word uses_backend(const Arguments& arguments, AnyFunction original) {
    (adopt_backend(arguments.pointer<ggml::Backend>(Positions)), ...);
    return arguments.forward(original);
}

template <std::size_t... Positions>
Word uses_tensor(const Arguments& arguments, AnyFunction original) {
    for (const ggml::Tensor* tensor : {arguments.pointer<ggml::Tensor>(Positions)...}) {
        adopt_buffer(tensor != nullptr ? tensor->storage() : nullptr);
    }
    return arguments.forward(original);
}

Word uses_device(const Arguments& arguments, AnyFunction original) {
    adopt_device(arguments.pointer<ggml::Device>(0));
    return arguments.forward(original);
}

Word makes_backend(const Arguments& arguments, AnyFunction original) {
    const Word backend = arguments.forward(original);
    adopt_backend(reinterpret_cast<ggml::Backend*>(backend));
    return backend;
}

Word makes_scheduler(const Arguments& arguments, AnyFunction original) {
    ggml::Backend* const* backends = arguments.pointer<ggml::Backend*>(0);
    const auto count = static_cast<int>(arguments.words[2]);
    for (int index = 0; backends != nullptr && index < count; ++index) {
        adopt_backend(backends[index]);
    }
    return arguments.forward(original);
}

Word makes_buffer(const Arguments& arguments, AnyFunction original) {
    const Word buffer = arguments.forward(original);
    review_buffer(reinterpret_cast<ggml::Buffer*>(buffer));
    return buffer;
}

Word imports_buffer(const Arguments& arguments, AnyFunction original) {
    const Word buffer = makes_buffer(arguments, original);
    with_recorder([&](Recorder& recorder) {
        recorder.buffers.mark_imported(reinterpret_cast<ggml::Buffer*>(buffer),
                                       arguments.pointer<char>(1));
    });
    return buffer;
}

Word changes_buffer(const Arguments& arguments, AnyFunction original) {
    const Word result = arguments.forward(original);
    review_buffer(arguments.pointer<ggml::Buffer>(0));
    return result;
}

Word uses_buffer(const Arguments& arguments, AnyFunction original) {
    review_buffer(arguments.pointer<ggml::Buffer>(0));
    return arguments.forward(original);
}

[[gnu::noinline]] Word dispatch(ExportedHook& exported, SlotHook hook, const Arguments& arguments,
                                const void* caller) {
    const AnyFunction original = exported.resolve(caller);
    if (original == nullptr) {
        return 0;
    }
    return exported.can_record(caller, original) ? hook(arguments, original)
                                                 : arguments.forward(original);
}

} // namespace

#define HOOK(symbol, ...)                                                                          \
    HAZARD_EXPORT Word symbol(HAZARD_ANY_PARAMETERS) {                                             \
        static ExportedHook exported(#symbol);                                                     \
        return dispatch(exported, __VA_ARGS__, HAZARD_ANY_ARGUMENTS, __builtin_return_address(0)); \
    }

HOOK(ggml_backend_dev_init, makes_backend)
HOOK(ggml_backend_sched_new, makes_scheduler)
HOOK(ggml_backend_event_new, uses_device)
HOOK(ggml_backend_event_record, uses_backend<1>)
HOOK(ggml_backend_event_wait, uses_backend<0>)
HOOK(ggml_backend_graph_compute, uses_backend<0>)
HOOK(ggml_backend_graph_compute_async, uses_backend<0>)
HOOK(ggml_backend_graph_plan_compute, uses_backend<0>)
HOOK(ggml_backend_synchronize, uses_backend<0>)
HOOK(ggml_backend_tensor_set_async, uses_backend<0>)
HOOK(ggml_backend_tensor_get_async, uses_backend<0>)
HOOK(ggml_backend_tensor_set_2d_async, uses_backend<0>)
HOOK(ggml_backend_tensor_get_2d_async, uses_backend<0>)
HOOK(ggml_backend_tensor_copy_async, uses_backend<0, 1>)
HOOK(ggml_backend_tensor_set, uses_tensor<0>)
HOOK(ggml_backend_tensor_get, uses_tensor<0>)
HOOK(ggml_backend_tensor_memset, uses_tensor<0>)
HOOK(ggml_backend_tensor_copy, uses_tensor<0, 1>)
HOOK(ggml_backend_buft_alloc_buffer, makes_buffer)
HOOK(ggml_backend_cpu_buffer_from_ptr, makes_buffer)
HOOK(ggml_backend_alloc_ctx_tensors, makes_buffer)
HOOK(ggml_backend_alloc_ctx_tensors_from_buft, makes_buffer)
HOOK(ggml_backend_dev_buffer_from_host_ptr, imports_buffer)
HOOK(ggml_backend_buffer_set_usage, changes_buffer)
HOOK(ggml_backend_buffer_get_base, uses_buffer)
HOOK(ggml_backend_buffer_clear, uses_buffer)
HOOK(ggml_backend_buffer_free, free_buffer)
HOOK(ggml_backend_reg_get_proc_address, find_procedure)
#undef HOOK

// This one takes a table by value, so it cannot be forwarded as words.
HAZARD_EXPORT ggml::Buffer* ggml_backend_buffer_init(ggml::BufferType* type,
                                                     ggml::FunctionTable table, void* context,
                                                     std::size_t size) {
    static ExportedHook exported("ggml_backend_buffer_init");
    const void* caller = __builtin_return_address(0);
    const AnyFunction original = exported.resolve(caller);
    if (original == nullptr) {
        return nullptr;
    }
    ggml::Buffer* buffer =
        reinterpret_cast<ggml::BufferInit*>(to_word(original))(type, table, context, size);
    if (exported.can_record(caller, original)) {
        review_buffer(buffer);
    }
    return buffer;
}

} // namespace hazard

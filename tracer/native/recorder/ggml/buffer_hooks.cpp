// Adopts buffers, and records their allocation and free.
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/thunks.h"

namespace hazard {
namespace {

using ggml::Slot;

constexpr HookedSlot kBufferHooks[] = {
    {Slot::Set, on_work<Operation::TensorSet>},
    {Slot::Get, on_work<Operation::TensorGet>},
    {Slot::Set2d, on_work<Operation::TensorSet, Form::Strided>},
    {Slot::Get2d, on_work<Operation::TensorGet, Form::Strided>},
    {Slot::SetBatch, on_work<Operation::TensorSet, Form::Batch>},
    {Slot::GetBatch, on_work<Operation::TensorGet, Form::Batch>},
    {Slot::Memset, on_work<Operation::TensorMemset>},
    {Slot::Copy, on_work<Operation::TensorCopy>},
    {Slot::CopyBatch, on_work<Operation::TensorCopy, Form::Batch>},
    {Slot::Clear, on_work<Operation::BufferClear>},
};

// A buffer with no way to be written is never patched, and counts as observed.
bool is_observed(const ggml::Layout& layout, const ggml::Buffer* buffer) {
#pragma GCC unroll 3
    for (Slot slot : {Slot::Set, Slot::SetBatch, Slot::Clear}) {
        if (const Word function = layout.get(buffer, slot)) {
            return is_own_code(function);
        }
    }
    return true;
}

// Multi and meta buffers pass each call on to the buffers that they hold.
bool holds_memory(const ggml::Api& api, ggml::Buffer* buffer) {
    return api.buffer_size(buffer) > 0 && api.layout.get(buffer, Slot::BufferBase) != 0 &&
           !api.is_multi_buffer(buffer) &&
           !(api.is_meta_buffer != nullptr && api.is_meta_buffer(buffer));
}

void record_free(Recorder& recorder, ggml::Buffer* buffer, const TrackedBuffer& tracked) {
    Work work{Operation::BufferFree};
    work.buffer = &tracked;
    // Memory from a GPU runtime is released by the call that the backend makes there.
    if (tracked.allocation == tracked.id && !recorder.is_on_runtime(work)) {
        work.accesses.push_back({tracked.place(0, tracked.size), Mode::Free});
    }
    recorder.prepare(work);
    // A buffer over borrowed memory releases nothing. Its watches have ended all the same,
    // because from now on that memory can go without notice.
    if (recorder.api.layout.get(buffer, Slot::BufferFree) == 0) {
        work.accesses.clear();
    }
    recorder.commit(work, kGgmlCall);
    recorder.buffers.remove(buffer);
}

[[gnu::noinline]] TrackedBuffer* track_new_buffer(Recorder& recorder, ggml::Buffer* buffer) {
    if (!holds_memory(recorder.api, buffer)) {
        return nullptr;
    }
    TrackedBuffer& tracked = recorder.buffers.add(buffer);
    patch_unknown_slots(recorder, buffer, recorder.api.layout.unknown_buffer_slots,
                        tracked.name + " buffers");
    patch_slots(recorder, buffer, kBufferHooks);
    EventRecord event;
    event.operation = Operation::BufferAlloc;
    event.buffer = tracked.id;
    recorder.note(event, kGgmlCall);
    return &tracked;
}

} // namespace

TrackedBuffer* track_buffer(Recorder& recorder, ggml::Buffer* buffer) {
    if (buffer == nullptr) {
        return nullptr;
    }
    // A known address that is not patched is a new buffer: the old one's free went unseen.
    TrackedBuffer* known =
        is_observed(recorder.api.layout, buffer) ? recorder.buffers.find(buffer) : nullptr;
    return known != nullptr ? known : track_new_buffer(recorder, buffer);
}

void review_buffer(ggml::Buffer* buffer) {
    with_recorder([&](Recorder& recorder) { track_buffer(recorder, buffer); });
}

void adopt_buffer(ggml::Buffer* buffer) {
    if (buffer != nullptr && !is_observed(ggml_api().layout, buffer)) {
        review_buffer(buffer);
    }
}

Word free_buffer(const Arguments& arguments, AnyFunction original) {
    const guards::Pause pause;
    auto* buffer = arguments.pointer<ggml::Buffer>(0);
    with_recorder([&](Recorder& recorder) {
        if (const TrackedBuffer* tracked = track_buffer(recorder, buffer)) {
            record_free(recorder, buffer, *tracked);
        } else {
            recorder.notice_stores(); // The frees of the buffers that it holds may be inlined.
        }
    });
    return arguments.forward(original);
}

void record_deleted_buffer(ggml::Buffer* buffer) {
    with_recorder([&](Recorder& recorder) {
        if (const TrackedBuffer* tracked = recorder.buffers.find(buffer)) {
            // Its bytes are the allocator's by now, so a change in them is no store.
            recorder.watch.exclude_written({{tracked->place(0, tracked->size), Mode::Free}});
            record_free(recorder, buffer, *tracked);
        }
    });
}

} // namespace hazard

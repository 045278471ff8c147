// The blocking calls on a buffer, and its allocation and free.
#include "common/symbols.h"
#include "recorder/ggml/accesses.h"
#include "recorder/ggml/hooks.h"
#include "recorder/ggml/thunks.h"

namespace hazard {
namespace {

using ggml::Slot;

constexpr Operation blocking_transfer(Direction direction) {
    return direction == Direction::ToTensor ? Operation::TensorSet : Operation::TensorGet;
}

// `add` gives the builder the call's accesses.
template <Answer answer = Answer::AlwaysDone, class Add>
Word record_on_buffer(Operation operation, Form form, const Arguments& arguments,
                      AnyFunction original, Add add) {
    return record_work<answer>(arguments, original, [&](Recorder& recorder, Work& work) {
        AccessBuilder accesses(recorder, work);
        add(accesses);
        work.operation = operation;
        work.form = form;
        work.buffer = accesses.tracked(arguments.pointer<ggml::Buffer>(0));
    });
}

template <Direction direction, Form form>
Word on_transfer(const Arguments& arguments, AnyFunction original) {
    const auto add = [&](AccessBuilder& accesses) {
        accesses.add_transfer(direction,
                              ggml::TransferArguments::from(arguments, form == Form::Strided));
    };
    return record_on_buffer(blocking_transfer(direction), form, arguments, original, add);
}

template <Direction direction>
Word on_batch_transfer(const Arguments& arguments, AnyFunction original) {
    const auto add = [&](AccessBuilder& accesses) {
        const auto batch = arguments.as<ggml::BatchTransferArguments>();
        for (std::size_t index = 0; index < batch.count; ++index) {
            accesses.add_transfer(direction, batch.at(index));
        }
    };
    return record_on_buffer(blocking_transfer(direction), Form::Batch, arguments, original, add);
}

Word on_memset(const Arguments& arguments, AnyFunction original) {
    const auto add = [&](AccessBuilder& accesses) {
        const auto fill = arguments.as<ggml::MemsetArguments>();
        accesses.add_span(*fill.tensor, Mode::Write, fill.offset, fill.size);
    };
    return record_on_buffer(Operation::TensorMemset, Form::Single, arguments, original, add);
}

Word on_copy(const Arguments& arguments, AnyFunction original) {
    const auto add = [&](AccessBuilder& accesses) {
        const auto copy = arguments.as<ggml::CopyArguments>();
        accesses.add_copy(*copy.source, *copy.destination);
    };
    return record_on_buffer<Answer::FalseIfDeclined>(Operation::TensorCopy, Form::Single, arguments,
                                                     original, add);
}

Word on_batch_copy(const Arguments& arguments, AnyFunction original) {
    const auto add = [&](AccessBuilder& accesses) {
        const auto batch = arguments.as<ggml::BatchCopyArguments>();
        for (std::size_t index = 0; index < batch.count; ++index) {
            accesses.add_copy(*batch.sources[index], *batch.destinations[index]);
        }
    };
    return record_on_buffer<Answer::FalseIfDeclined>(Operation::TensorCopy, Form::Batch, arguments,
                                                     original, add);
}

Word on_clear(const Arguments& arguments, AnyFunction original) {
    return record_work(arguments, original, [&](Recorder& recorder, Work& work) {
        work.operation = Operation::BufferClear;
        work.buffer = track_buffer(recorder, arguments.pointer<ggml::Buffer>(0));
        if (work.buffer != nullptr) {
            work.accesses.push_back({work.buffer->place(0, work.buffer->size), Mode::Write});
        }
    });
}

void patch_buffer(Recorder& recorder, ggml::Buffer* buffer) {
    patch_slots(recorder, buffer,
                {
                    {Slot::Set, on_transfer<Direction::ToTensor, Form::Single>},
                    {Slot::Get, on_transfer<Direction::ToHost, Form::Single>},
                    {Slot::Set2d, on_transfer<Direction::ToTensor, Form::Strided>},
                    {Slot::Get2d, on_transfer<Direction::ToHost, Form::Strided>},
                    {Slot::SetBatch, on_batch_transfer<Direction::ToTensor>},
                    {Slot::GetBatch, on_batch_transfer<Direction::ToHost>},
                    {Slot::Memset, on_memset},
                    {Slot::Copy, on_copy},
                    {Slot::CopyBatch, on_batch_copy},
                    {Slot::Clear, on_clear},
                });
}

// A buffer with no way to be written is never patched, and counts as observed.
bool is_observed(const ggml::Layout& layout, const ggml::Buffer* buffer) {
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

void patch_unknown_slots(Recorder& recorder, ggml::Buffer* buffer, const TrackedBuffer& tracked) {
    const ggml::Layout& layout = recorder.api.layout;
    for (int position = 0; position < layout.buffer_type; ++position) {
        if (!layout.names(ggml::kBufferSlots, position)) {
            patch_unknown_slot(recorder, buffer, position, tracked.name + " buffers");
        }
    }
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

} // namespace

TrackedBuffer* track_buffer(Recorder& recorder, ggml::Buffer* buffer) {
    if (buffer == nullptr) {
        return nullptr;
    }
    // A known address that is not patched is a new buffer: the old one's free went unseen.
    if (is_observed(recorder.api.layout, buffer)) {
        if (TrackedBuffer* known = recorder.buffers.find(buffer)) {
            return known;
        }
    }
    if (!holds_memory(recorder.api, buffer)) {
        return nullptr;
    }
    TrackedBuffer& tracked = recorder.buffers.add(buffer);
    patch_unknown_slots(recorder, buffer, tracked);
    patch_buffer(recorder, buffer);
    EventRecord event;
    event.operation = Operation::BufferAlloc;
    event.buffer = tracked.id;
    recorder.note(event, kGgmlCall);
    return &tracked;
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

// Batches of copies. A batch is one operation in its stream, with no order among its copies.
#include "recorder/cuda_hip/driver.h"
#include "recorder/cuda_hip/hooks.h"
#include "recorder/cuda_hip/transfers.h"

namespace hazard::runtime {
namespace {

// One span of a batch, with the copy that it belongs to.
struct Member {
    Span span;
    std::size_t copy;

    const char* end() const { return span.address + span.length; }
};

class Batch {
  public:
    explicit Batch(Layer layer) : layer_(layer) {}

    // A source that may be read at any time is read both at once and in the stream's order.
    void add(const Transfer& copy, SourceOrder order) {
        Spans spans;
        if (order != SourceOrder::Stream) {
            add_spans(read_at_once, copy, Mode::Read, layer_);
        }
        if (order != SourceOrder::DuringCall) {
            add_spans(spans, copy, Mode::Read, layer_);
        }
        add_spans(spans, copy, Mode::Write, layer_);
        for (const Span& span : spans) {
            members_.push_back({span, copies_});
        }
        ++copies_;
    }

    // Sorts the spans into those that race with another copy's, and the rest.
    void divide() {
        std::sort(members_.begin(), members_.end(), [](const Member& one, const Member& other) {
            return one.span.address < other.span.address;
        });
        const Member* furthest_read = nullptr;
        const Member* furthest_write = nullptr;
        for (const Member& member : members_) {
            const auto reaches = [&](const Member* other) {
                return other != nullptr && other->copy != member.copy &&
                       member.span.address < other->end();
            };
            const bool writes = member.span.mode == Mode::Write;
            const bool races = reaches(furthest_write) || (writes && reaches(furthest_read));
            (races ? racing : in_stream).push_back(member.span);
            const Member*& furthest = writes ? furthest_write : furthest_read;
            if (!races && (furthest == nullptr || furthest->end() < member.end())) {
                furthest = &member;
            }
        }
    }

    Spans read_at_once;
    Spans in_stream;
    Spans racing;

  private:
    Layer layer_;
    std::vector<Member> members_;
    std::size_t copies_ = 0;
};

// Puts the spans on a branch that forks from the stream ahead of the batch, and joins it behind.
void record_beside(Recorder& recorder, Queue& stream, const GpuEvent& fork, const Spans& spans,
                   const Origin& origin) {
    Queue& branch = recorder.streams.add_branch(stream);
    GpuEvent join{recorder.queues.new_gpu_event_id(), {}};
    recorder.wait_for_gpu_event(branch, fork, origin);
    const Work work{Operation::MemcpyBatchAsync, &branch, resolve_spans(recorder, spans)};
    recorder.prepare(work);
    recorder.commit(work, origin);
    recorder.record_gpu_event(&branch, join, origin);
    recorder.wait_for_gpu_event(stream, join, origin);
    recorder.close_queue(branch.id);
}

void submit_batch(RuntimeCall& call, const Batch& batch, Word stream) {
    const Origin origin = call.origin(Operation::MemcpyBatchAsync);
    const bool is_own_work = !CallScope::is_open();
    bool is_captured = false;
    GpuEvent fork;
    with_recorder([&](Recorder& recorder) {
        const Queue& queue = call.stream(recorder, stream);
        if (!is_own_work) {
            return;
        }
        is_captured = recorder.graphs.is_capturing(queue);
        if (!is_captured && !batch.racing.empty()) {
            fork.id = recorder.queues.new_gpu_event_id();
            recorder.record_gpu_event(&queue, fork, origin);
        }
    });
    StreamWork work{Operation::MemcpyBatchAsync, stream};
    work.spans = batch.in_stream;
    work.read_at_once = batch.read_at_once;
    submit(call, call.function, work);
    if (is_captured && call.has_succeeded() &&
        !(batch.racing.empty() && batch.read_at_once.empty())) {
        state_gap(gaps::kGraphs, "a captured batch has copies that overlap, or that read out of "
                                 "stream order, and those are not checked");
    }
    if (fork.id != 0 && call.has_succeeded()) {
        with_recorder([&](Recorder& recorder) {
            record_beside(recorder, call.stream(recorder, stream), fork, batch.racing, origin);
        });
    }
}

// `plain_index` is where the stream is without the index of the copy that failed.
Word stream_of_batch(const RuntimeCall& call, BatchForm form, std::size_t plain_index) {
    int version = kCuda13;
    if (form == BatchForm::ByRuntimeVersion) {
        ask_runtime(call.callee(), "cudaRuntimeGetVersion", {{to_word(&version)}});
    }
    const bool has_failure_index = form == BatchForm::WithFailureIndex || version < kCuda13;
    return call.words[plain_index + (has_failure_index ? 1 : 0)];
}

// Each set of attributes holds from its first copy up to that of the next.
void add_copies(Batch& batch, const RuntimeCall& call) {
    const auto* destinations = call.pointer<const char* const>(0);
    const auto* sources = call.pointer<const char* const>(1);
    const auto* sizes = call.pointer<const std::size_t>(2);
    const auto* attributes = call.pointer<const BatchAttributes>(4);
    const auto* first_copies = call.pointer<const std::size_t>(5);
    if (destinations == nullptr || sources == nullptr || sizes == nullptr) {
        return;
    }
    const std::size_t sets = attributes != nullptr && first_copies != nullptr ? call.words[6] : 0;
    SourceOrder order = SourceOrder::Stream;
    for (std::size_t copy = 0, set = 0; copy < call.words[3]; ++copy) {
        for (; set < sets && first_copies[set] <= copy; ++set) {
            order = attributes[set].source_order;
        }
        batch.add(
            {{destinations[copy]}, {sources[copy]}, {sizes[copy], 1, 1}, CopyKind::Inferred, 0},
            order);
    }
}

Block block_of(const BatchOperand& operand, const Extent& extent) {
    const std::size_t row = operand.row_length != 0 ? operand.row_length : extent.width;
    return {operand.start, row, row * (operand.rows != 0 ? operand.rows : extent.rows)};
}

Transfer transfer_of(const BatchVolumeCopy& copy) {
    if (copy.source.type != kPointerOperand || copy.destination.type != kPointerOperand) {
        return unchecked_array_copy();
    }
    return {block_of(copy.destination, copy.extent), block_of(copy.source, copy.extent),
            copy.extent, CopyKind::Inferred, 0};
}

} // namespace

void copy_batch(RuntimeCall& call, BatchForm form) {
    Batch batch(call.function.layer);
    abandon_if_out_of_memory([&] {
        add_copies(batch, call);
        batch.divide();
    });
    submit_batch(call, batch, stream_of_batch(call, form, 7));
}

void copy_volume_batch(RuntimeCall& call, BatchForm form) {
    Batch batch(call.function.layer);
    const auto* copies = call.pointer<const BatchVolumeCopy>(1);
    abandon_if_out_of_memory([&] {
        for (std::size_t index = 0; copies != nullptr && index < call.words[0]; ++index) {
            batch.add(transfer_of(copies[index]), copies[index].source_order);
        }
        batch.divide();
    });
    submit_batch(call, batch, stream_of_batch(call, form, 3));
}

} // namespace hazard::runtime

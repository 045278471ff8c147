// Batches of copies. A batch is one operation in its stream, with no order among its copies.
#pragma once

#include "recorder/cuda_hip/hooks/transfers.h"

namespace hazard::runtime {

class CopyBatch {
  public:
    Spans read_at_once; // Before the call returns, out of the stream's order.
    Spans racing;       // With another copy's span.

    // A source that may be read at any time is read both at once and in the stream's order.
    void add(const RuntimeCall& call, const Transfer& copy, SourceOrder order) {
        Spans spans;
        if (order != SourceOrder::Stream) {
            add_spans(read_at_once, call, copy, Mode::Read);
        }
        if (order != SourceOrder::DuringCall) {
            add_spans(spans, call, copy, Mode::Read);
        }
        add_spans(spans, call, copy, Mode::Write);
        const std::size_t id = members_.size();
        for (const Span& span : spans) {
            members_.push_back({span, id});
        }
    }

    // Sorts the spans into those that race and the `rest`.
    void divide(Spans& rest) {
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
            (races ? racing : rest).push_back(member.span);
            const Member*& furthest = writes ? furthest_write : furthest_read;
            if (!races && (furthest == nullptr || furthest->end() < member.end())) {
                furthest = &member;
            }
        }
    }

  private:
    struct Member {
        Span span;
        std::size_t copy; // Tells the copy that it belongs to from the others.

        const char* end() const { return span.address + span.length; }
    };

    std::vector<Member> members_;
};

// The racing spans go on a branch that forks from the stream ahead of the rest, and joins behind.
inline void commit_batch(Recorder& recorder, const Origin& origin, const CopyBatch& batch,
                         StreamWork& rest) {
    Queue& stream = rest.stream(recorder);
    if (!batch.read_at_once.empty()) {
        recorder.commit({origin.operation, nullptr, accesses_of(recorder, batch.read_at_once)},
                        origin);
    }
    if (batch.racing.empty() || is_inside_ggml()) {
        rest.commit(recorder);
        return;
    }
    GpuEvent fork{recorder.queues.new_gpu_event_id(), {}};
    GpuEvent join{recorder.queues.new_gpu_event_id(), {}};
    recorder.record_gpu_event(&stream, fork, origin);
    rest.commit(recorder);
    Queue& branch = recorder.streams.add_branch(stream);
    recorder.wait_for_gpu_event(branch, fork, origin);
    const Work racing{origin.operation, &branch, accesses_of(recorder, batch.racing)};
    recorder.prepare(racing);
    recorder.commit(racing, origin);
    recorder.record_gpu_event(&branch, join, origin);
    recorder.wait_for_gpu_event(stream, join, origin);
    recorder.close_queue(branch.id);
}

inline void copy_batch(RuntimeCall& call, void (*add_copies)(CopyBatch&, const RuntimeCall&),
                       std::size_t stream_argument) {
    StreamWork work(call, Operation::MemcpyBatchAsync, {call.words[stream_argument]});
    CopyBatch batch;
    abandon_if_out_of_memory([&] {
        add_copies(batch, call);
        batch.divide(work.spans);
    });
    if (work.submit_if_step()) {
        return;
    }
    with_recorder([&](Recorder& recorder) { work.prepare(recorder); });
    call.forward_then([&](Recorder& recorder) {
        if (!recorder.graphs.capture_work(work.stream(recorder), work.behaves_as, work.spans)) {
            commit_batch(recorder, call.origin(work.behaves_as), batch, work);
        } else if (!batch.racing.empty() || !batch.read_at_once.empty()) {
            recorder.spool.gap(gaps::kGraphs,
                               "a captured batch has copies that overlap, or that "
                               "read out of stream order, and those are not checked");
        }
    });
}

inline bool is_before_cuda_13(const RuntimeCall& call) {
    thread_local LibraryFunction get_version("cudaRuntimeGetVersion", nullptr);
    int version = kCuda13;
    get_version(call, to_word(&version));
    return version < kCuda13;
}

// Each set of attributes holds from its first copy up to that of the next.
inline void add_linear_copies(CopyBatch& batch, const RuntimeCall& call) {
    const auto* destinations = call.pointer<const char*>(0);
    const auto* sources = call.pointer<const char*>(1);
    const auto* sizes = call.pointer<std::size_t>(2);
    const auto* attributes = call.pointer<BatchAttributes>(4);
    const auto* first_copies = call.pointer<std::size_t>(5);
    if (destinations == nullptr || sources == nullptr || sizes == nullptr) {
        return;
    }
    const std::size_t sets = attributes != nullptr && first_copies != nullptr ? call.words[6] : 0;
    SourceOrder order = SourceOrder::Stream;
    for (std::size_t copy = 0, set = 0; copy < call.words[3]; ++copy) {
        for (; set < sets && first_copies[set] <= copy; ++set) {
            order = attributes[set].source_order;
        }
        batch.add(call, {{destinations[copy]}, {sources[copy]}, {sizes[copy], 1, 1}}, order);
    }
}

inline Block block_of(const BatchOperand& operand, const Extent& extent) {
    const std::size_t row = operand.row_length != 0 ? operand.row_length : extent.width;
    return {operand.start, row, row * (operand.rows != 0 ? operand.rows : extent.rows)};
}

inline void add_volume_copies(CopyBatch& batch, const RuntimeCall& call) {
    const auto* copies = call.pointer<BatchVolumeCopy>(1);
    for (std::size_t index = 0; copies != nullptr && index < call.words[0]; ++index) {
        const auto& [source, destination, extent, order, flags] = copies[index];
        const bool has_array =
            source.type != kPointerOperand || destination.type != kPointerOperand;
        const Transfer copy{block_of(destination, extent), block_of(source, extent), extent};
        batch.add(call, has_array ? unchecked_array_copy() : copy, order);
    }
}

} // namespace hazard::runtime

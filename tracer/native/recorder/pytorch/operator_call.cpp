#include "recorder/pytorch/operator_call.h"

#include <unordered_set>

#include "recorder/cuda_hip/work.h"
#include "recorder/pytorch/backward.h"

namespace hazard::pytorch {
namespace {

constexpr const char* kResult = "result";
// A program can have ever new shapes.
constexpr std::size_t kMaxNamesWithShapes = 1 << 18;

// Captured graphs and the recorder keep these, so they are never freed. Use it under the lock.
struct KeptNames {
    std::unordered_set<std::string> tensors;
    std::map<std::string, std::optional<RuntimeFunction>, std::less<>> operators;

    const RuntimeFunction* function(std::string_view name, Layer layer) {
        auto known = operators.find(name);
        if (known == operators.end()) {
            known = operators.emplace(name, std::nullopt).first;
            known->second.emplace(known->first.c_str(), layer);
        }
        return &*known->second;
    }
};

KeptNames& kept_names() {
    static auto* const names = new KeptNames;
    return *names;
}

// One access to the same bytes is enough, and a write says more than a read.
void drop_repeats(Spans& spans) {
    const auto bytes = [](const Span& one) {
        return std::tuple(one.address, one.length, one.width, one.stride);
    };
    std::stable_sort(spans.begin(), spans.end(), [&](const Span& one, const Span& other) {
        return std::tuple(bytes(one), !one.exact, one.mode == Mode::Read) <
               std::tuple(bytes(other), !other.exact, other.mode == Mode::Read);
    });
    const auto repeats = [&](const Span& kept, const Span& next) {
        return bytes(kept) == bytes(next) && (kept.mode == Mode::Write || next.mode == Mode::Read);
    };
    spans.erase(std::unique(spans.begin(), spans.end(), repeats), spans.end());
}

template <class Uses> bool any_overlaps(const Uses& uses, const char* start, std::uint64_t size) {
    return std::any_of(uses.begin(), uses.end(),
                       [&](const auto& use) { return use.tensor.overlaps(start, size); });
}

bool is_pinned_tensor(const Recorder& recorder, const TensorView& tensor) {
    const TrackedBuffer* holder = recorder.buffers.holder_of(tensor.address);
    return holder != nullptr && holder->memory == Memory::Pinned && !holder->is_released;
}

} // namespace

OperatorCall::OperatorCall(const FunctionSchema& schema, const Items<IValue>& inputs)
    : rules_(schema), outer_(innermost_),
      caller_(outer_ != nullptr && outer_->rules_.is_built_in() && rules_.is_built_in()
                  ? outer_->caller_
                  : *this),
      states_effects_(inputs.size() == schema.arguments.size() && rules_.states_effects()) {
    for (std::size_t index = 0; states_effects_ && index < inputs.size(); ++index) {
        const SchemaArgument& argument = schema.arguments.first[index];
        add_tensors(inputs.first[index], argument.name.characters,
                    rules_.writes(argument, inputs) ? Mode::Write : Mode::Read,
                    index > 0 || !rules_.picks_from_first());
    }
    has_stored_ = &caller_ != this && outer_->has_stored_;
    if (has_pinned_memory.load(std::memory_order_relaxed) && !has_stored_) {
        record_host_writes();
    }
    innermost_ = this;
}

// Coroutines that switch stacks can end operators out of turn.
void OperatorCall::leave() {
    for (OperatorCall** link = &innermost_; *link != nullptr; link = &(*link)->outer_) {
        if (*link == this) {
            *link = outer_;
            return;
        }
    }
}

void OperatorCall::add_tensors(const IValue& value, const char* argument, Mode mode, bool exact) {
    const std::size_t arguments = tensors_.size();
    for_each_tensor(value, [&](const TensorView& tensor, int position) {
        const auto is_returned = [&](const TensorUse& use) { return use.tensor.overlaps(tensor); };
        if (tensor.residence == Residence::Opaque) {
            has_opaque_ = true;
        } else if (argument == kResult &&
                   std::any_of(tensors_.begin(), tensors_.begin() + arguments, [&](auto& use) {
                       return use.argument != kResult && is_returned(use);
                   })) {
            returns_view_ = true;
        } else if (tensor.residence != Residence::Nowhere) {
            tensors_.push_back({tensor, argument, position, mode, exact, this});
        }
    });
}

void OperatorCall::finish(const Items<IValue>& outputs) {
    const bool watches_host = has_pinned_memory.load(std::memory_order_relaxed);
    if (has_launched_ || caller_.stream_ != 0 || watches_host) {
        for (const IValue& output : outputs) {
            add_tensors(output, kResult, Mode::Write, true);
        }
    }
    if (watches_host && rules_.is_built_in()) {
        gather_host_reads(has_launched_);
    }
    gather_launched();
    if (stream_ != 0 || !host_reads_.empty()) {
        with_recorder([&](Recorder& recorder) {
            record_on_host(recorder, Operation::HostRead, host_reads_);
            record_on_stream(recorder);
        });
    }
    leave();
}

bool OperatorCall::is_all_on_host() const {
    const auto is_on_host = [](const TensorUse& use) {
        return use.tensor.residence == Residence::Host;
    };
    return rules_.is_built_in() && !has_opaque_ && !tensors_.empty() &&
           std::all_of(tensors_.begin(), tensors_.end(), is_on_host);
}

// A store is recorded ahead, so that the watch on those bytes does not report it a second time.
void OperatorCall::record_host_writes() {
    if (!is_all_on_host()) {
        return;
    }
    TensorUses writes;
    for (const TensorUse& use : tensors_) {
        if (use.mode == Mode::Write) {
            writes.push_back(use);
        }
    }
    if (!writes.empty() && !rules_.needs_only_shapes()) {
        has_stored_ = true;
        with_recorder([&](Recorder& recorder) {
            caller_.record_on_host(recorder, Operation::HostStore, writes);
        });
    }
}

// An inner operator knows better what is read of a tensor. A kernel is passed a host's scalar by
// value. With --watch-reads, the guards report the loads themselves.
void OperatorCall::gather_host_reads(bool has_launched) {
    const bool is_on_host = is_all_on_host();
    if (is_on_host && rules_.only_allocates()) {
        with_recorder([&](Recorder& recorder) { record_pinned_block(recorder); });
    }
    const bool hands_out = &caller_ == this && rules_.hands_out_elements();
    const bool reads_all = is_on_host && (hands_out || !rules_.needs_only_shapes());
    if (guards::watches_reads || !(reads_all || has_launched)) {
        return;
    }
    const TensorUses inner = caller_.host_reads_;
    for (const TensorUse& use : tensors_) {
        const TensorView& tensor = use.tensor;
        const bool may_be_returned = returns_view_ && !has_stored_ && !hands_out;
        if (use.mode == Mode::Read && tensor.residence == Residence::Host && !may_be_returned &&
            (reads_all || tensor.is_scalar()) &&
            !any_overlaps(inner, tensor.address, tensor.length)) {
            caller_.host_reads_.push_back(use);
        }
    }
}

// The pinned allocator reports no frees, but a new tensor shows that its block has had one.
void OperatorCall::record_pinned_block(Recorder& recorder) {
    const TensorUse& made = tensors_.back();
    if (made.argument == kResult && is_pinned_tensor(recorder, made.tensor)) {
        note_block_free(recorder,
                        {made.tensor.address, made.tensor.length, Mode::Free, Side::Host});
    }
}

// A transfer is done with pageable memory when it returns, so only pinned memory can race.
void OperatorCall::record_on_host(Recorder& recorder, Operation operation, const TensorUses& uses) {
    TensorUses pinned;
    for (const TensorUse& use : uses) {
        if (is_pinned_tensor(recorder, use.tensor)) {
            pinned.push_back(use);
        }
    }
    if (!pinned.empty()) {
        const Work work{operation, nullptr, runtime::accesses_of(recorder, spans_of(pinned))};
        recorder.prepare(work);
        const auto* function = kept_names().function(shown_name(), recorder.streams.layer_in_use);
        recorder.commit(work, {function, operation});
    }
}

void OperatorCall::add_launch(Recorder& recorder, Queue& stream, Layer layer, const Spans& found) {
    OperatorCall& caller = caller_;
    if (caller.stream_ != stream.id) {
        if (caller.stream_ != 0) {
            record_launches(recorder);
        }
        caller.stream_ = stream.id;
        caller.layer_ = layer;
        caller.first_stream_ = caller.first_stream_ != 0 ? caller.first_stream_ : stream.id;
        caller.has_several_streams_ |= caller.first_stream_ != stream.id;
    }
    has_launched_ = true;
    for (const Span& span : found) {
        caller.found_.push_back(span);
    }
}

void OperatorCall::gather_launched() {
    if (std::exchange(has_launched_, false)) {
        for (const TensorUse& use : tensors_) {
            if (use.tensor.residence == Residence::Device) {
                caller_.launched_.push_back(use);
            }
        }
    }
}

void OperatorCall::note_transfer(const Queue& stream, const Spans& spans) {
    caller_.transfer_stream_ = stream.id;
    caller_.transferred_ = spans;
}

void OperatorCall::drop_transferred(Spans& spans) const {
    const auto is_covered = [&](const Span& span) {
        return std::any_of(transferred_.begin(), transferred_.end(), [&](const Span& moved) {
            return moved.exact && moved.stride == 0 && moved.address <= span.address &&
                   span.address + span.length <= moved.address + moved.length &&
                   (moved.mode == Mode::Write || span.mode == Mode::Read);
        });
    };
    const auto is_exact_and_left = [&](const Span& span) {
        return span.exact && !is_covered(span);
    };
    // A launch with no exact access would be taken for a guess.
    if (std::any_of(spans.begin(), spans.end(), is_exact_and_left)) {
        spans.erase(std::remove_if(spans.begin(), spans.end(), is_covered), spans.end());
    }
}

void OperatorCall::expect_ordering() {
    for (OperatorCall* call = innermost_; call != nullptr; call = call->outer_) {
        if (call->caller_.stream_ != 0) {
            with_recorder(record_launches);
        }
        call->transfer_stream_ = 0;
    }
}

void OperatorCall::record_launches(Recorder& recorder) {
    for (OperatorCall* call = innermost_; call != nullptr; call = call->outer_) {
        call->gather_launched();
        call->record_on_stream(recorder);
    }
}

// Of an operator that works on several streams, it is not known which touches what.
void OperatorCall::record_on_stream(Recorder& recorder) {
    if (stream_ == 0) {
        return;
    }
    if (Queue* stream = recorder.queues.find(std::exchange(stream_, 0))) {
        Spans spans = spans_of(launched_);
        add_unnamed(recorder, *stream, spans);
        for (Span& span : spans) {
            span.exact = span.exact && !has_several_streams_;
        }
        drop_repeats(spans);
        if (transfer_stream_ == stream->id) {
            drop_transferred(spans);
        }
        cached_blocks().note_uses(spans, *stream);
        if (!recorder.graphs.capture_work(*stream, Operation::KernelLaunch, spans)) {
            Work work{Operation::KernelLaunch, stream, runtime::accesses_of(recorder, spans)};
            work.first_part = first_part_;
            recorder.prepare(work);
            const BackwardCallers callers;
            const EventNumber number = recorder.commit(
                work, {kept_names().function(shown_name(), layer_), work.operation});
            runtime::allow_unnamed_writes(recorder, {stream->id, number}, work.accesses);
            first_part_ = first_part_ != 0 ? first_part_ : number;
        }
    }
    launched_.clear();
    found_.clear();
    blocks_.clear();
}

// Adds what the launches' own arguments show besides the tensors, and the blocks that were
// allocated for them: scratch space, or results that have not been returned yet.
void OperatorCall::add_unnamed(Recorder& recorder, const Queue& stream, Spans& spans) {
    for (const Span& span : found_) {
        if (!any_overlaps(launched_, span.address, 1)) {
            spans.push_back(span);
        }
    }
    for (const CachedBlock& block : blocks_) {
        const TrackedBuffer* segment = recorder.buffers.holder_of(block.start);
        if (block.stream == stream.handle && segment != nullptr &&
            segment->device == stream.device && !any_overlaps(launched_, block.start, block.size)) {
            spans.push_back(
                {block.start, block.size, Mode::Write, Side::Device, false, name_of_block()});
        }
    }
}

Spans OperatorCall::spans_of(const TensorUses& uses) const {
    Spans spans;
    for (const TensorUse& use : uses) {
        const Side side = use.tensor.residence == Residence::Host ? Side::Host : Side::Device;
        use.tensor.add_spans(spans, {nullptr, 0, use.mode, side, use.exact, name_of(use)});
    }
    return spans;
}

// One of its tensors that overlaps those bytes, with that mode if any has it. Null if none does.
const OperatorCall::TensorUse* OperatorCall::tensor_at(const char* start, std::uint64_t size,
                                                       Mode mode) const {
    const TensorUse* best = nullptr;
    for (const TensorUse& use : tensors_) {
        if (use.tensor.overlaps(start, size) && (best == nullptr || use.mode == mode)) {
            best = &use;
        }
    }
    return best;
}

void OperatorCall::label(Spans& spans) {
    for (Span& span : spans) {
        const auto holds_span = [&](const CachedBlock& block) { return block.holds(span.address); };
        if (const TensorUse* use = tensor_at(span.address, span.length, span.mode)) {
            span.name = caller_.name_of(*use);
        } else if (std::any_of(caller_.blocks_.begin(), caller_.blocks_.end(), holds_span)) {
            span.name = caller_.name_of_block();
        }
    }
}

// As in "mat2 of aten::mm (float32[2, 512])". An inner operator's tensor takes its name from the
// caller's that it is part of.
std::string_view OperatorCall::name_of(const TensorUse& use) const {
    const TensorUse* own =
        use.owner == this ? &use : tensor_at(use.tensor.address, use.tensor.length, use.mode);
    const bool is_running = innermost_ != this;
    std::string name = own != nullptr                          ? own->argument
                       : is_running && use.mode == Mode::Write ? kResult
                                                               : "temporary";
    if (own != nullptr && own->position >= 0) {
        name.append("[").append(std::to_string(own->position)).append("]");
    }
    name.append(" of ").append(shown_name());
    std::unordered_set<std::string>& kept = kept_names().tensors;
    if (kept.size() < kMaxNamesWithShapes) {
        (own != nullptr ? own : &use)->tensor.describe(name.append(" ("));
        name.append(")");
    }
    return *kept.insert(std::move(name)).first;
}

std::string_view OperatorCall::name_of_block() const {
    return *kept_names().tensors.insert("new memory of " + std::string(shown_name())).first;
}

std::string_view OperatorCall::shown_name() const {
    return rules_.hands_out_elements() ? "Tensor::tolist or Tensor::numpy" : rules_.name();
}

void note_block_free(Recorder& recorder, const Span& block) {
    const auto* function = kept_names().function("c10::Allocator", recorder.streams.layer_in_use);
    recorder.commit({Operation::BlockFree, nullptr, runtime::accesses_of(recorder, {block})},
                    {function, Operation::BlockFree});
}

} // namespace hazard::pytorch

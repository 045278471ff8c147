// Joins PyTorch's operators to the runtime. The runtime's calls decide the streams and the order,
// and the operator around them says what they touch.
#pragma once

#include "recorder/cuda_hip/function.h"
#include "recorder/pytorch/blocks.h"
#include "recorder/pytorch/schemas.h"
#include "recorder/pytorch/tensors.h"

namespace hazard::pytorch {

// Until it is set, operators on the host need not be looked at.
inline std::atomic<bool> has_pinned_memory{false};

// Lives for the length of one operator, on the thread that calls it.
//
// Operators call others. A launch touches the tensors of the innermost, and the event is that of
// the outermost built-in one, its *caller*, which is the one that the program asked for. The event
// is written when that returns, since only then are its results known.
class OperatorCall : public ObserverContext {
  public:
    OperatorCall(const FunctionSchema& schema, const Items<IValue>& inputs);
    ~OperatorCall() override { leave(); }

    void finish(const Items<IValue>& outputs);

    // The operator that says what this thread's launches touch, or null.
    static OperatorCall* current() {
        return innermost_ != nullptr && innermost_->states_effects_ ? innermost_ : nullptr;
    }

    // Whether its launches touch nothing but its tensors and the blocks that it allocates.
    bool is_complete() const { return rules_.is_built_in() && !has_opaque_; }

    // `found` is what the call's own arguments show.
    void add_launch(Recorder& recorder, Queue& stream, Layer layer, const Spans& found);
    void add_block(const CachedBlock& block) { caller_.blocks_.push_back(block); }

    // Gives the spans of a copy or a memset the names of its tensors.
    void label(Spans& spans);

    // A transfer that is on record stands for what the launches right behind it do to its bytes.
    void note_transfer(const Queue& stream, const Spans& spans);

    // Call it, without the recorder's lock, ahead of a call that may order this thread's work.
    static void expect_ordering();

    // Records what this thread has launched so far.
    static void record_launches(Recorder& recorder);

  private:
    struct TensorUse {
        TensorView tensor;
        const char* argument;
        int position; // In a list, or -1.
        Mode mode;
        bool exact;
        const OperatorCall* owner;
    };
    using TensorUses = SmallVector<TensorUse, 4>;

    void leave();
    void add_tensors(const IValue& value, const char* argument, Mode mode, bool exact);
    bool is_all_on_host() const;
    void gather_launched();
    void gather_host_reads(bool has_launched);
    void record_host_writes();
    void record_pinned_block(Recorder& recorder);
    void record_on_stream(Recorder& recorder);
    void record_on_host(Recorder& recorder, Operation operation, const TensorUses& uses);
    void add_unnamed(Recorder& recorder, const Queue& stream, Spans& spans);
    void drop_transferred(Spans& spans) const;
    Spans spans_of(const TensorUses& uses) const;
    const TensorUse* tensor_at(const char* start, std::uint64_t size, Mode mode) const;
    std::string_view name_of(const TensorUse& use) const;
    std::string_view name_of_block() const;
    std::string_view shown_name() const;

    static inline thread_local OperatorCall* innermost_ = nullptr;

    const OperatorRules rules_;
    OperatorCall* outer_;
    OperatorCall& caller_;
    const bool states_effects_;
    TensorUses tensors_; // Its arguments, and at its end its new results.
    bool has_opaque_ = false;
    bool has_launched_ = false; // Itself, and since the last event.
    bool has_stored_ = false;
    bool returns_view_ = false;

    // The rest is kept by the caller.
    QueueId stream_ = 0; // That of the launches that are not on record yet.
    QueueId first_stream_ = 0;
    Layer layer_ = Layer::Cuda;
    bool has_several_streams_ = false;
    EventNumber first_part_ = 0;
    TensorUses launched_;
    TensorUses host_reads_;
    Spans found_;
    SmallVector<CachedBlock, 2> blocks_;
    Spans transferred_;
    QueueId transfer_stream_ = 0;
};

// Records that these bytes go to a new owner, so that a conflict across it can be told for a reuse.
void note_block_free(Recorder& recorder, const Span& block);

} // namespace hazard::pytorch

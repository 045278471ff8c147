#include "recorder/stacks/call_tree.h"

#include <unwind.h>

#include "common/modules.h"
#include "common/symbols.h"

namespace hazard {
namespace {

// Nothing may throw from inside the unwinder, so it fills an array.
struct Unwound {
    std::array<NativeFrame, kMaxStackDepth> frames;
    std::size_t depth = 0;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* state) {
    auto& stack = *static_cast<Unwound*>(state);
    int was_interrupted = 0;
    const Word address = _Unwind_GetIPInfo(context, &was_interrupted);
    // The frame before is then the C library's return from a handler. Alone, it is from ours.
    if (was_interrupted != 0 && stack.depth == 1) {
        stack.depth = 0;
    }
    if (address != 0 && !is_own_code(address)) {
        stack.frames[stack.depth++] = {address + (was_interrupted != 0), _Unwind_GetCFA(context)};
    }
    return stack.depth == kMaxStackDepth ? _URC_END_OF_STACK : _URC_NO_REASON;
}

const Word* word_at(Word address, std::ptrdiff_t offset) {
    return reinterpret_cast<const Word*>(address + static_cast<Word>(offset));
}

} // namespace

Frames unwind_stack() {
    Unwound stack;
    if (can_list_modules()) {
        _Unwind_Backtrace(add_frame, &stack);
    }
    return {stack.frames.data(), stack.frames.data() + stack.depth};
}

[[gnu::noinline]] CallTree::Path& CallTree::follow(Path& path, Word return_address) {
    const Edge edge{&path, return_address};
    path.last_caller = callers_.find(edge);
    if (path.last_caller == nullptr) {
        const auto depth = static_cast<std::uint8_t>(path.depth + !is_own_code(return_address));
        const bool is_last = return_address == 0 || depth == kMaxStackDepth;
        const FrameRule rule =
            is_last ? FrameRule{FrameRule::Kind::Outermost} : frame_rule_at(return_address);
        path.last_caller =
            callers_.insert(edge, &paths_.emplace_back(Path{return_address, rule, depth}));
    }
    return *path.last_caller;
}

// In order, so that it reads nothing that a walk would not.
inline bool CallTree::Trail::leads_from(Word frame) const {
    return start == frame &&
           std::all_of(landmarks.begin(), landmarks.end(),
                       [](const Landmark& landmark) { return *landmark.place == landmark.value; });
}

// Asking for its frame's address makes this function keep a frame pointer, which is where the walk
// starts: it points at the caller's, and the return address follows.
[[gnu::noinline]] CallTree::Path* CallTree::find_current() {
    if (!kHasFrameRules) {
        return nullptr;
    }
    const Word own_frame = to_word(__builtin_frame_address(0));
    if (last_->next == nullptr || !last_->next->leads_from(own_frame)) {
        last_->next = &find_trail(own_frame);
    }
    last_ = last_->next;
    return last_->path;
}

[[gnu::noinline]] CallTree::Trail& CallTree::find_trail(Word own_frame) {
    TrailSet& set = trail_sets_[Fingerprint::mix(own_frame) % trail_sets_.size()];
    for (Trail& trail : set.trails) {
        if (trail.leads_from(own_frame)) {
            return trail;
        }
    }
    Trail& trail = set.trails[set.replacements++ % set.trails.size()];
    trail.start = 0;
    trail.path = walk(own_frame, trail.landmarks);
    trail.start = own_frame;
    return trail;
}

// Code without frame pointers keeps any value in that register, so it counts only where it is used.
[[gnu::noinline]] CallTree::Path* CallTree::walk(Word own_frame, Landmarks& landmarks) {
    using Kind = FrameRule::Kind;
    const auto read = [&](const Word* place) {
        return landmarks.emplace_back(Landmark{place, *place}).value;
    };
    landmarks.clear();
    const Word* saved_frame_pointer = word_at(own_frame, 0);
    Word frame_end = own_frame + 2 * sizeof(Word);
    for (Path* path = &root_;;) {
        const Word return_address = read(word_at(frame_end, -std::ptrdiff_t{sizeof(Word)}));
        Path* caller = path->last_caller;
        if (caller == nullptr || caller->return_address != return_address) {
            caller = &follow(*path, return_address);
        }
        path = caller;
        const FrameRule rule = path->rule;
        if (rule.kind == Kind::Unusual || rule.kind == Kind::Outermost) {
            return rule.kind == Kind::Outermost ? path : nullptr;
        }
        if (rule.kind == Kind::EndsAboveFramePointer) {
            frame_end = read(saved_frame_pointer);
        }
        frame_end += static_cast<Word>(rule.distance);
        if (rule.saved_frame_pointer != FrameRule::kUntouched) {
            saved_frame_pointer = word_at(frame_end, rule.saved_frame_pointer);
        }
    }
}

void CallTree::clear() {
    trail_sets_.fill({});
    root_ = {};
    paths_.clear();
    callers_.clear();
}

} // namespace hazard

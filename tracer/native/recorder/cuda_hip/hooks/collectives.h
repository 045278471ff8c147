// NCCL and RCCL.
#pragma once

#include <map>

#include "common/nccl.h"
#include "recorder/cuda_hip/queries.h"
#include "recorder/cuda_hip/work.h"

namespace hazard::runtime {

// The all-reduces between a group's start and end are the parts of one.
inline thread_local int group_depth = 0;
inline thread_local EventNumber group_first_part = 0;

inline void begin_group(RuntimeCall& call) {
    group_depth += call.forward() ? 1 : 0;
}

inline void end_group(RuntimeCall& call) {
    call.forward();
    if (group_depth > 0 && --group_depth == 0) {
        group_first_part = 0;
    }
}

// Both libraries have the same symbols, so the call belongs to whichever runtime is in use.
inline void assign_to_runtime(RuntimeCall& call) {
    static auto& in_rccl = *new std::map<const char*, RuntimeFunction>;
    with_recorder([&](Recorder& recorder) {
        if (const char* name = call.function->name; recorder.streams.layer_in_use == Layer::Hip) {
            call.function = &in_rccl.try_emplace(name, name, Layer::Hip).first->second;
        }
    });
}

inline void all_reduce(RuntimeCall& call) {
    const Word size = nccl_bytes(call.words[2], call.integer(3));
    assign_to_runtime(call);
    StreamWork work(call, Operation::AllReduce, {call.words[6]});
    work.spans = {{call.pointer(0), size, Mode::Read, Side::Device},
                  {call.pointer(1), size, Mode::Write, Side::Device}};
    const EventNumber number = work.submit(group_first_part);
    if (group_depth > 0 && group_first_part == 0) {
        group_first_part = number;
    }
}

// How many times `count` elements a rank sends or receives.
enum class Share { One, OnePerRank, OnlyRoot, AllButRoot };

// A collective's parameters are one or two buffers, a count and a type, up to two more, the
// communicator and the stream. The root, if there is one, precedes the communicator.
struct Collective {
    std::size_t count_at, communicator_at;
    Share sent, received;
};

// It is recorded as a kernel, so it does not order the streams of its ranks.
inline void run_collective(RuntimeCall& call, const Collective& how) {
    static thread_local LibraryFunction count_ranks("ncclCommCount", "ncclCommCount");
    static thread_local LibraryFunction find_rank("ncclCommUserRank", "ncclCommUserRank");
    int ranks = 1, rank = 0;
    count_ranks(call, call.words[how.communicator_at], to_word(&ranks));
    find_rank(call, call.words[how.communicator_at], to_word(&rank));
    const bool is_root = rank == call.integer(how.communicator_at - 1);
    const int times[] = {1, ranks, is_root, !is_root}; // By Share.
    const auto bytes = [&](Share share) {
        return nccl_bytes(call.words[how.count_at], call.integer(how.count_at + 1)) *
               static_cast<Word>(times[static_cast<int>(share)]);
    };
    assign_to_runtime(call);
    StreamWork work(call, Operation::KernelLaunch, {call.words[how.communicator_at + 1]});
    work.spans = {{call.pointer(0), bytes(how.sent), Mode::Read, Side::Device},
                  {call.pointer(how.count_at - 1), bytes(how.received), Mode::Write, Side::Device}};
    work.submit();
}

} // namespace hazard::runtime

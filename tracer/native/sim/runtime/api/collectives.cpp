// NCCL and RCCL. Ranks never talk to each other: a collective is a skipped kernel on its stream.
#include "common/nccl.h"
#include "sim/runtime/api/exports.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

constexpr int kNcclVersion = 2'30'00;

struct Communicator {
    static constexpr Status kWhenUnknown = Status::InvalidValue;
    int ranks, rank;
};

using UniqueId = std::array<char, 128>;

void join_ranks(Communicator*& result, int ranks, UniqueId, int rank) {
    require(0 <= rank && rank < ranks);
    result = keep(Communicator{ranks, rank});
}

// The parameters ahead of the communicator say what is sent, and are not read.
template <class... Operands>
constexpr auto run_collective =
    +[](Operands..., Communicator&, Stream& stream) { submit(stream, {WorkKind::Kernel}); };

// Programs gather sizes to see that the ranks agree, so each is taken to send what this one does.
void gather_from_all(const void* from, char* to, size_t count, int type, Communicator& group,
                     Stream& stream) {
    const size_t size = nccl_bytes(count, type);
    for (int rank = 0; rank < group.ranks; ++rank, to += size) {
        Forms<linear_copy>::async(to, from, size, CopyKind::DeviceToDevice, stream);
    }
}

} // namespace

#define NCCL_CALL(name, ...) EXPORT(Runtime, nccl##name, __VA_ARGS__)
EXPORT(EarlyDriver, ncclGetVersion, [](int& version) { version = kNcclVersion; })
NCCL_CALL(GetUniqueId, [](UniqueId& id) { id = {}; })
NCCL_CALL(CommInitRank, join_ranks)
NCCL_CALL(CommInitRankConfig, join_ranks)
NCCL_CALL(CommInitAll, [](Communicator** results, int ranks) {
    require(results != nullptr && ranks > 0 && ranks <= state().devices);
    for (int rank = 0; rank < ranks; ++rank) {
        join_ranks(results[rank], ranks, {}, rank);
    }
})
NCCL_CALL(CommCount, [](Communicator& group, int& ranks) { ranks = group.ranks; })
NCCL_CALL(CommUserRank, [](Communicator& group, int& rank) { rank = group.rank; })
NCCL_CALL(CommGetAsyncError, [](Communicator&, Status& status) { status = Status::Success; })
NCCL_CALL(CommFinalize, [](Communicator&) {})
NCCL_CALL(CommDestroy, destroy<Communicator>)
NCCL_CALL(CommAbort, destroy<Communicator>)

NCCL_CALL(GroupStart, do_nothing)
NCCL_CALL(GroupEnd, do_nothing)
NCCL_CALL(AllGather, gather_from_all)
NCCL_CALL(Bcast, run_collective<Word, Word, Word, Word>)
NCCL_CALL(Send, like::ncclBcast)
NCCL_CALL(Recv, like::ncclBcast)
NCCL_CALL(AllReduce, run_collective<Word, Word, Word, Word, Word>)
NCCL_CALL(Broadcast, like::ncclAllReduce)
NCCL_CALL(ReduceScatter, like::ncclAllReduce)
NCCL_CALL(Reduce, run_collective<Word, Word, Word, Word, Word, Word>)

HAZARD_EXPORT const char* ncclGetErrorString(Status status) {
    return status == Status::Success ? "no error" : "invalid argument";
}

HAZARD_EXPORT const char* ncclGetLastError() {
    return "";
}

} // namespace hazard::standin

// Batches of copies. CUDA 13 dropped the parameter for the index of the copy that failed, which
// CUDA 12 and HIP have. The runtime API kept the names, and the driver added _v2.
#include "sim/runtime/api/exports.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

using runtime::BatchAttributes;
using runtime::BatchVolumeCopy;

SourceOrder stated(SourceOrder order) {
    require(SourceOrder::Stream <= order && order <= SourceOrder::Any);
    return order;
}

Stream& begin_batch(size_t count, size_t* failed, Stream* handle) {
    put_if_wanted(failed, SIZE_MAX);
    require(count > 0 && (kIsHip || !is_legacy(resolve(handle))));
    return resolve(handle);
}

// A batch with an invalid copy submits none.
template <class Describe>
void copy_batch(size_t count, size_t* failed, Stream& stream, Describe copy_at) {
    for (size_t index = 0; index < count; ++index) {
        put_if_wanted(failed, index);
        check_copy(copy_at(index));
    }
    put_if_wanted(failed, SIZE_MAX);
    for (size_t index = 0; index < count; ++index) {
        transfer_async(copy_at(index), stream);
    }
}

// `starts` has the first copy that each of the attributes applies to. HIP needs no attributes.
void copy_ranges(void** to, void** from, size_t* sizes, size_t count, BatchAttributes* attributes,
                 size_t* starts, size_t attribute_count, size_t* failed, Stream* handle) {
    Stream& stream = begin_batch(count, failed, handle);
    require(to != nullptr && from != nullptr && sizes != nullptr);
    size_t* end = starts + attribute_count;
    if (!kIsHip || attribute_count > 0) {
        require(attributes != nullptr && starts != nullptr && attribute_count > 0);
        require(starts[0] == 0 && end[-1] < count);
        require(std::adjacent_find(starts, end, std::greater_equal()) == end);
    }
    copy_batch(count, failed, stream, [&](size_t index) {
        Copy copy = linear_copy(to[index], from[index], sizes[index], CopyKind::Inferred);
        if (attribute_count > 0) {
            const auto chosen = std::upper_bound(starts, end, index) - starts - 1;
            copy.source_order = stated(attributes[chosen].source_order);
        }
        return copy;
    });
}

Rows rows_of_operand(const runtime::BatchOperand& operand, const Extent& extent) {
    const size_t pitch = operand.row_length != 0 ? operand.row_length : extent.width;
    const size_t rows = operand.rows != 0 ? operand.rows : extent.rows;
    require(operand.type == runtime::kPointerOperand);
    require(pitch >= extent.width && rows >= extent.rows);
    return {operand.start, pitch, pitch * rows};
}

void copy_volumes(size_t count, BatchVolumeCopy* copies, size_t* failed, Word flags,
                  Stream* handle) {
    Stream& stream = begin_batch(count, failed, handle);
    require(copies != nullptr && flags == 0);
    copy_batch(count, failed, stream, [&](size_t index) {
        const BatchVolumeCopy& one = copies[index];
        require(one.extent.width > 0 && one.extent.rows > 0 && one.extent.slices > 0);
        return Copy{rows_of_operand(one.destination, one.extent),
                    rows_of_operand(one.source, one.extent), one.extent, CopyKind::Inferred,
                    stated(one.source_order)};
    });
}

void copy_ranges_v2(void** to, void** from, size_t* sizes, size_t count,
                    BatchAttributes* attributes, size_t* starts, size_t attribute_count,
                    Stream* stream) {
    copy_ranges(to, from, sizes, count, attributes, starts, attribute_count, nullptr, stream);
}

void copy_volumes_v2(size_t count, BatchVolumeCopy* copies, Word flags, Stream* stream) {
    copy_volumes(count, copies, nullptr, flags, stream);
}

bool takes_failed_index() {
    return kIsHip || linked_version() < 13;
}

void copy_ranges_as_linked(void** to, void** from, size_t* sizes, size_t count,
                           BatchAttributes* attributes, size_t* starts, size_t attribute_count,
                           void* eighth, Stream* ninth) {
    const bool is_old = takes_failed_index();
    copy_ranges(to, from, sizes, count, attributes, starts, attribute_count,
                is_old ? static_cast<size_t*>(eighth) : nullptr,
                is_old ? ninth : static_cast<Stream*>(eighth));
}

void copy_volumes_as_linked(size_t count, BatchVolumeCopy* copies, size_t* third, Stream* fourth,
                            Stream* fifth) {
    if (takes_failed_index()) {
        copy_volumes(count, copies, third, to_word(fourth), fifth);
    } else {
        copy_volumes_v2(count, copies, to_word(third), fourth);
    }
}

} // namespace

CU_STREAM_CALL(MemcpyBatchAsync, copy_ranges)
CU_STREAM_CALL(MemcpyBatchAsync_v2, copy_ranges_v2)
CU_STREAM_CALL(Memcpy3DBatchAsync, copy_volumes)
CU_STREAM_CALL(Memcpy3DBatchAsync_v2, copy_volumes_v2)
STREAM_CALL(MemcpyBatchAsync, copy_ranges_as_linked)
STREAM_CALL(Memcpy3DBatchAsync, copy_volumes_as_linked)

} // namespace hazard::standin

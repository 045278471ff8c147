// Batches of copies. CUDA 13 dropped the parameter for the index of the copy that failed, which
// CUDA 12 and HIP have. The runtime API kept the names, and the driver added _v2.
#include <algorithm>

#include "sim/runtime/api/api.h"
#include "sim/runtime/core/transfers.h"

namespace hazard::standin {
namespace {

using std::size_t;

struct LocationHint {
    int type, id;
};

struct CopyAttributes {
    SourceAccess access;
    LocationHint from, to;
    unsigned flags;
};

struct LinearBatch {
    void** to;
    void** from;
    const size_t* sizes;
    size_t count;
    const CopyAttributes* attributes;
    // The first copy that each of the attributes applies to.
    const size_t* starts;
    size_t attribute_count;
};

enum class BatchOperandKind : int { Pointer = 1, Array = 2 };

struct BatchOperand {
    BatchOperandKind kind;
    const void* base;
    // Zero means that of the copy.
    size_t row_length, layer_height;
    LocationHint hint;
};

struct BatchCopy3D {
    BatchOperand from, to;
    Extent extent;
    SourceAccess access;
    unsigned flags;
};

struct VolumeBatch {
    size_t count;
    const BatchCopy3D* copies;
    unsigned long long flags;
};

SourceAccess stated(SourceAccess access) {
    require(SourceAccess::InStreamOrder <= access && access <= SourceAccess::AnyTime);
    return access;
}

// HIP takes a batch with no attributes.
void check_batch(const LinearBatch& batch) {
    require(batch.to != nullptr && batch.from != nullptr && batch.sizes != nullptr);
    if (kIsHip && batch.attribute_count == 0) {
        return;
    }
    require(batch.attributes != nullptr && batch.starts != nullptr && batch.attribute_count > 0);
    const size_t* end = batch.starts + batch.attribute_count;
    require(batch.starts[0] == 0 && end[-1] < batch.count);
    require(std::adjacent_find(batch.starts, end, std::greater_equal()) == end);
}

void check_batch(const VolumeBatch& batch) {
    require(batch.copies != nullptr && batch.flags == 0);
}

Copy copy_in_batch(const LinearBatch& batch, size_t index) {
    Copy what{batch.to[index], batch.from[index], {batch.sizes[index]}, Direction::Inferred};
    if (batch.attribute_count > 0) {
        const size_t* next =
            std::upper_bound(batch.starts, batch.starts + batch.attribute_count, index);
        what.source_access = stated(batch.attributes[next - batch.starts - 1].access);
    }
    return what;
}

Rows rows_of_operand(const BatchOperand& operand, const Extent& extent) {
    const size_t pitch = operand.row_length != 0 ? operand.row_length : extent.width;
    const size_t height = operand.layer_height != 0 ? operand.layer_height : extent.height;
    require(operand.kind == BatchOperandKind::Pointer);
    require(pitch >= extent.width && height >= extent.height);
    return {operand.base, pitch, pitch * height};
}

Copy copy_in_batch(const VolumeBatch& batch, size_t index) {
    const BatchCopy3D& one = batch.copies[index];
    require(one.extent.width > 0 && one.extent.height > 0 && one.extent.depth > 0);
    return {rows_of_operand(one.to, one.extent), rows_of_operand(one.from, one.extent), one.extent,
            Direction::Inferred, stated(one.access)};
}

// A batch with an invalid copy submits none.
template <class Batch>
void copy_batch(Runtime& runtime, const Batch& batch, size_t* failed, Handle stream) {
    put_if_wanted(failed, SIZE_MAX);
    require(batch.count > 0 && (kIsHip || !runtime.streams.is_legacy(runtime.stream(stream))));
    check_batch(batch);
    for (size_t index = 0; index < batch.count; ++index) {
        put_if_wanted(failed, index);
        check_copy(runtime, copy_in_batch(batch, index));
    }
    put_if_wanted(failed, SIZE_MAX);
    for (size_t index = 0; index < batch.count; ++index) {
        copy_async(runtime, copy_in_batch(batch, index), stream);
    }
}

bool takes_failed_index() {
    return kIsHip || linked_version() < 13;
}

} // namespace

#define LINEAR_PARAMETERS                                                                          \
    void **to, void **from, const size_t *sizes, size_t count, const CopyAttributes *attributes,   \
        const size_t *starts, size_t attribute_count
#define LINEAR_BATCH (LinearBatch{to, from, sizes, count, attributes, starts, attribute_count})

STREAM_CALL(MemcpyBatchAsync, (LINEAR_PARAMETERS, void* eighth, Handle ninth), {
    if (takes_failed_index()) {
        copy_batch(runtime, LINEAR_BATCH, static_cast<size_t*>(eighth), ninth);
    } else {
        copy_batch(runtime, LINEAR_BATCH, nullptr, eighth);
    }
})

CU_STREAM_CALL(MemcpyBatchAsync, (LINEAR_PARAMETERS, size_t* failed, Handle stream),
               { copy_batch(runtime, LINEAR_BATCH, failed, stream); })
CU_STREAM_CALL(MemcpyBatchAsync_v2, (LINEAR_PARAMETERS, Handle stream),
               { copy_batch(runtime, LINEAR_BATCH, nullptr, stream); })

STREAM_CALL(Memcpy3DBatchAsync,
            (size_t count, const BatchCopy3D* copies, void* third, void* fourth, Handle fifth), {
                if (takes_failed_index()) {
                    const VolumeBatch batch{count, copies, to_word(fourth)};
                    copy_batch(runtime, batch, static_cast<size_t*>(third), fifth);
                } else {
                    copy_batch(runtime, VolumeBatch{count, copies, to_word(third)}, nullptr,
                               fourth);
                }
            })

CU_STREAM_CALL(Memcpy3DBatchAsync,
               (size_t count, const BatchCopy3D* copies, size_t* failed, unsigned long long flags,
                Handle stream),
               { copy_batch(runtime, VolumeBatch{count, copies, flags}, failed, stream); })
CU_STREAM_CALL(Memcpy3DBatchAsync_v2,
               (size_t count, const BatchCopy3D* copies, unsigned long long flags, Handle stream),
               { copy_batch(runtime, VolumeBatch{count, copies, flags}, nullptr, stream); })

} // namespace hazard::standin

#include "recorder/ggml/accesses.h"

#include "recorder/ggml/hooks.h"

namespace hazard {
namespace {

using ggml::Tensor;

// A strided transfer with more rows is recorded as the span that holds them.
constexpr std::size_t kMaxExactRows = 1024;

std::string_view own_name(const Tensor& tensor) {
    return {tensor.name, strnlen(tensor.name, sizeof(tensor.name))};
}

// ggml calls a view "x (view)" and an unnamed node "node_7". What they look at says more.
std::string_view name_of(const Tensor& tensor) {
    const std::string_view name = own_name(tensor);
    const bool derived = name.empty() || name.back() == ')' || name.substr(0, 5) == "node_";
    return derived && tensor.root().name[0] != '\0' ? own_name(tensor.root()) : name;
}

} // namespace

const TrackedBuffer* AccessBuilder::tracked(ggml::Buffer* buffer) {
    for (const UsedBuffer& used : buffers_) {
        if (used.buffer == buffer) {
            return used.tracked;
        }
    }
    TrackedBuffer* found = track_buffer(recorder_, buffer);
    if (found != nullptr) {
        recorder_.buffers.learn_base(buffer, *found);
    }
    return buffers_.push_back({buffer, found}).tracked;
}

bool AccessBuilder::is_used_for(const Tensor& tensor, ggml::BufferUsage usage) {
    const TrackedBuffer* buffer = tracked(tensor.storage());
    return buffer != nullptr && buffer->usage == usage;
}

// Whether it is a view of only some of a weight. Where that lies can depend on the prompt.
bool AccessBuilder::is_part_of_weights(const Tensor& tensor) {
    return tensor.viewed != nullptr && tensor.elements() != tensor.root().elements() &&
           is_used_for(tensor, ggml::BufferUsage::Weights);
}

Access* AccessBuilder::add_span(const Tensor& tensor, Mode mode, std::size_t offset,
                                std::size_t size) {
    if (size == 0 || tensor.data == nullptr) {
        return nullptr;
    }
    const char* address = tensor.data + offset;
    if (tensor.storage() == nullptr) {
        const Place place = recorder_.buffers.place_of_address(address, size);
        return &work_.accesses.push_back({place, mode, true, name_of(tensor)});
    }
    const TrackedBuffer* buffer = tracked(tensor.storage());
    if (buffer == nullptr || !buffer->holds(address, 1)) {
        recorder_.spool.gap(
            gaps::kMemory,
            "some tensors lie outside the buffer that they name, and are not checked");
        return nullptr;
    }
    if (mode == Mode::Read && is_part_of_weights(tensor)) {
        return add_bound(tensor.root(), mode);
    }
    return &work_.accesses.push_back(
        {buffer->place_at(address, size), mode, true, name_of(tensor)});
}

// Adds all that the tensor spans, as an upper bound.
Access* AccessBuilder::add_bound(const Tensor& tensor, Mode mode) {
    Access* access = add_span(tensor, mode, 0, recorder_.api.byte_count(&tensor));
    if (access != nullptr) {
        access->exact = false;
    }
    return access;
}

// A write to `target` may be bringing a graph its indices.
void AccessBuilder::note_upload(const Tensor& target, const Place& written, const Place& read) {
    if (target.holds_indices() && written.host_address == nullptr && !written.is_weights) {
        work_.uploads.push_back({written.range, read, recorder_.api.type_size(target.type)});
    }
}

void AccessBuilder::add_row(Direction direction, const ggml::TransferArguments& row,
                            std::size_t host_size, bool exact) {
    const bool upload = direction == Direction::ToTensor;
    if (Access* access =
            add_span(*row.tensor, upload ? Mode::Write : Mode::Read, row.offset, row.size)) {
        access->exact = access->exact && exact;
        const Place host = recorder_.buffers.place_of_address(row.host, host_size);
        if (upload && exact) {
            note_upload(*row.tensor, access->place, host);
        }
        work_.accesses.push_back(
            {host, upload ? Mode::Read : Mode::Write, exact, name_of(*row.tensor)});
    }
}

void AccessBuilder::add_transfer(Direction direction, ggml::TransferArguments transfer) {
    if (transfer.rows == 0) {
        return;
    }
    const bool upload = direction == Direction::ToTensor;
    const std::size_t whole = recorder_.api.byte_count(transfer.tensor);
    const std::size_t host_span = transfer.host_span();
    const bool reads_part_of_weights =
        transfer.size < whole &&
        (upload ? recorder_.buffers.place_of_address(transfer.host, transfer.size).is_weights
                : is_used_for(*transfer.tensor, ggml::BufferUsage::Weights));
    // Which rows or experts are read from the weights depends on the prompt.
    if (reads_part_of_weights) {
        transfer.host -= upload ? transfer.offset : 0;
        transfer.offset = 0;
        transfer.size = whole;
        add_row(direction, transfer, upload ? whole : host_span, false);
    } else if (transfer.rows > kMaxExactRows) {
        transfer.size += (transfer.rows - 1) * transfer.tensor_stride;
        add_row(direction, transfer, host_span, false);
    } else {
        for (std::size_t row = 0; row < transfer.rows; ++row) {
            add_row(direction, transfer, transfer.size, true);
            transfer.host += transfer.host_stride;
            transfer.offset += transfer.tensor_stride;
        }
    }
}

// A copy moves every byte that the tensor spans, gaps included.
void AccessBuilder::add_copy(const Tensor& source, const Tensor& destination) {
    const std::size_t size = recorder_.api.byte_count(&source);
    const bool reads = add_span(source, Mode::Read, 0, size) != nullptr;
    if (const Access* write = add_span(destination, Mode::Write, 0, size); write && reads) {
        note_upload(destination, write->place, std::prev(write)->place);
    }
}

} // namespace hazard

// The bytes that ggml's transfers and graphs touch.
#pragma once

#include "recorder/core/recorder.h"

namespace hazard {

using ggml::Direction;

class AccessBuilder {
  public:
    // What is added goes into `work`.
    AccessBuilder(Recorder& recorder, Work& work)
        : recorder_(recorder), accesses_(work.accesses), uploads_(work.uploads) {}

    // Null for a buffer that holds no memory of its own.
    const TrackedBuffer* tracked(ggml::Buffer* buffer);

    // Returns the access that it added, if any; valid until the next is added.
    Access* add_span(const ggml::Tensor& tensor, Mode mode, std::size_t offset, std::size_t size);
    void add_transfer(Direction direction, ggml::TransferArguments transfer);
    void add_copy(const ggml::Tensor& source, const ggml::Tensor& destination);

    // Adds a graph, and sums up all that has been added.
    std::shared_ptr<GraphFootprint> footprint_of(const NodeList& nodes);

  private:
    class SeenTensors;

    struct UsedBuffer {
        ggml::Buffer* buffer;
        const TrackedBuffer* tracked;
    };

    const TrackedBuffer* buffer_of(const ggml::Tensor& tensor) { return tracked(tensor.storage()); }
    bool is_part_of_weights(const ggml::Tensor& tensor);
    Access* add_bound(const ggml::Tensor& tensor, Mode mode);
    bool add_whole(const ggml::Tensor& tensor, Mode mode);
    void add_table(const ggml::Tensor& table, Mode mode, const ggml::Tensor& node);
    std::uint16_t row_list_of(const ggml::Tensor& indices, TensorPlace table);
    std::optional<TensorPlace> place_as_state(const ggml::Tensor& tensor);
    void note_upload(const ggml::Tensor& target);
    void add_row(Direction direction, const ggml::TransferArguments& row, std::size_t host_size,
                 bool exact);
    bool reads_weights(Direction direction, const ggml::TransferArguments& transfer);
    void add_operand(const ggml::Tensor& node, int operand, SeenTensors& seen);
    void add_result(const ggml::Tensor& node, SeenTensors& seen);
    void add_node(const ggml::Tensor& node, SeenTensors& seen);

    Recorder& recorder_;
    Accesses& accesses_;
    IndexUploads& uploads_;
    GraphIndexing indexing_;
    SmallVector<UsedBuffer, 4> buffers_;
};

// Gives the work a graph's accesses, and the rows that its indices pick this time.
void add_graph(Recorder& recorder, Work& work, ggml::Graph* graph);

} // namespace hazard

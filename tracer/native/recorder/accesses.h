// The bytes that ggml's transfers and graphs touch.
#pragma once

#include "recorder/recorder.h"

namespace hazard {

using ggml::Direction;

class AccessBuilder {
  public:
    explicit AccessBuilder(Recorder& recorder) : recorder_(recorder) {}

    // Returns the access that it added, if any; valid until the next is added.
    Access* add_span(const ggml::Tensor& tensor, Mode mode, std::size_t offset, std::size_t size);
    void add_transfer(Direction direction, ggml::TransferArguments transfer);
    void add_copy(const ggml::Tensor& source, const ggml::Tensor& destination);
    void add_graph(ggml::Graph* graph);

    // Gives the work all that has been added.
    Work complete(Work work);

  private:
    class SeenTensors;

    const TrackedBuffer* buffer_of(const ggml::Tensor& tensor);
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
    Accesses accesses_;
    GraphIndexing indexing_;
    std::vector<IndexUpload> uploads_;
    std::vector<std::pair<ggml::Buffer*, const TrackedBuffer*>> buffers_;
};

} // namespace hazard

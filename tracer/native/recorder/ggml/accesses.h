// The bytes that ggml's transfers and graphs touch.
#pragma once

#include "recorder/core/recorder.h"

namespace hazard {

using ggml::Direction;

// Adds accesses to tensors to one piece of work.
class AccessBuilder {
  public:
    AccessBuilder(Recorder& recorder, Work& work) : recorder_(recorder), work_(work) {}

    // Null for a buffer that holds no memory of its own.
    const TrackedBuffer* tracked(ggml::Buffer* buffer);

    // Returns the access that it added, if any; valid until the next is added.
    Access* add_span(const ggml::Tensor& tensor, Mode mode, std::size_t offset, std::size_t size);
    void add_transfer(Direction direction, ggml::TransferArguments transfer);
    void add_copy(const ggml::Tensor& source, const ggml::Tensor& destination);

  protected:
    struct UsedBuffer {
        ggml::Buffer* buffer;
        const TrackedBuffer* tracked;
    };

    bool is_used_for(const ggml::Tensor& tensor, ggml::BufferUsage usage);
    bool is_part_of_weights(const ggml::Tensor& tensor);
    Access* add_bound(const ggml::Tensor& tensor, Mode mode);

    Recorder& recorder_;
    Work& work_;
    SmallVector<UsedBuffer, 4> buffers_;

  private:
    void note_upload(const ggml::Tensor& target, const Place& written, const Place& read);
    void add_row(Direction direction, const ggml::TransferArguments& row, std::size_t host_size,
                 bool exact);
};

// Gives the work a graph's accesses, and the rows that its indices pick this time.
void add_graph(Recorder& recorder, Work& work, ggml::Graph* graph);

// The same for a graph whose footprint is known. Its buffers must be unchanged.
void add_footprint(Recorder& recorder, Work& work, std::shared_ptr<GraphFootprint> footprint);
bool buffers_are_unchanged(Recorder& recorder, const GraphFootprint& footprint);

} // namespace hazard

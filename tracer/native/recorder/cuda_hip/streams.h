// Which queue a runtime's stream handle stands for.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "recorder/core/queues.h"
#include "recorder/cuda_hip/function.h"

namespace hazard {

// The device that this thread last selected.
int& current_device(Layer layer);

const char* backend_name(Layer layer);
std::string device_name(Layer layer, int device);

class StreamTable {
  public:
    explicit StreamTable(QueueTable& queues) : queues_(queues) {}

    Queue& add(Layer layer, Word handle, QueueKind kind);
    void remove(Word handle);

    // Returns the per-thread streams that it has forgotten.
    std::vector<QueueId> remove_those_of_ended_threads();

    // A handle that was never seen being made is taken for a blocking stream, which orders most.
    Queue& resolve(const RuntimeFunction& function, Word handle);
    Queue& legacy(Layer layer, int device);

    // A queue for one forked branch of a captured graph.
    Queue& add_branch(const Queue& origin);

    void bind_blas(Word handle, const Queue& stream) { blas_streams_[handle] = stream.id; }
    void unbind_blas(Word handle) { blas_streams_.erase(handle); }
    Queue& of_blas(const RuntimeFunction& function, Word handle);

    // For the contexts that the program creates. The first returns whether it is its device's only
    // one, and the second returns the device if it was.
    bool add_context(Word context, int device);
    std::optional<int> remove_context(Word context);

    // A device can be told to finish even the blocking transfers that it would leave pending.
    void set_transfers_synchronize(const std::string& device, bool on) {
        synchronizing_[device] = on;
    }
    bool transfers_synchronize(const std::string& device) { return synchronizing_[device]; }

    // NCCL and RCCL have the same symbols, so theirs belong to whichever runtime is in use.
    Layer layer_in_use() const { return layer_in_use_; }

  private:
    // The layer, the device, and for a per-thread stream its thread.
    using DefaultKey = std::tuple<Layer, int, std::uint64_t>;

    struct DefaultStream {
        Queue* queue = nullptr;
        std::uint32_t last_user = 0;
    };

    Queue& make(Layer layer, int device, QueueKind kind, const std::string& label);
    bool has_context(int device) const;
    Queue& default_stream(const DefaultKey& key, QueueKind kind, const char* label);

    QueueTable& queues_;
    std::unordered_map<Word, Queue*> created_;
    Queue* last_found_ = nullptr; // Among those.
    std::map<DefaultKey, DefaultStream> defaults_;
    std::unordered_map<Word, QueueId> blas_streams_;
    std::map<Word, int> contexts_;
    std::map<std::string, int> counts_;
    std::map<std::string, bool> synchronizing_;
    Layer layer_in_use_ = Layer::Cuda;
};

} // namespace hazard

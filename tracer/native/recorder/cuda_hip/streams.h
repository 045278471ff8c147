// Which queue a runtime's stream handle or BLAS handle stands for.
#pragma once

#include <atomic>
#include <set>
#include <tuple>

#include "recorder/core/queues.h"
#include "recorder/cuda_hip/function.h"
#include "recorder/support/thread_ids.h"

namespace hazard {

// The device that this thread last selected.
inline int& current_device(Layer layer) {
    thread_local int devices[2] = {};
    return devices[static_cast<int>(layer)];
}

inline const char* backend_name(Layer layer) {
    return layer == Layer::Cuda ? "cuda" : "hip";
}

inline std::string current_device_name(Layer layer) {
    return (layer == Layer::Cuda ? "CUDA" : "HIP") + std::to_string(current_device(layer));
}

struct BlasHandle {
    QueueId stream = 0;
    Word workspace = 0; // One that the program has given it.
    Word workspace_size = 0;
};

class StreamTable {
  public:
    explicit StreamTable(QueueTable& queues) : queues_(queues) {}

    Queue& add(Layer layer, Word handle, QueueKind kind) {
        last_found_ = nullptr;
        return *(created_[handle] = &make_stream(layer, handle, kind, "stream"));
    }

    void remove(Word handle) {
        last_found_ = nullptr;
        created_.erase(handle);
    }

    // A queue for one forked branch of a captured graph or of a batch.
    Queue& add_branch(const Queue& origin) {
        return make(origin.backend, origin.device, QueueKind::Branch, "branch");
    }

    // Returns the per-thread streams that it has forgotten.
    std::vector<QueueId> remove_those_of_ended_threads() {
        std::vector<QueueId> removed;
        for (auto entry = defaults_.begin(); entry != defaults_.end();) {
            const auto [stream, last_user] = entry->second;
            if (stream->kind == QueueKind::PerThread && has_ended(last_user)) {
                removed.push_back(stream->id);
                entry = defaults_.erase(entry);
            } else {
                ++entry;
            }
        }
        return removed;
    }

    // Most calls name the same stream as the one before.
    Queue& resolve(const RuntimeFunction& function, Word handle) {
        const bool is_same = last_found_ != nullptr && last_found_->handle == handle;
        return is_same ? *last_found_ : look_up(function, handle);
    }

    Queue& resolve_blas(const RuntimeFunction& function, Word handle) {
        Queue* stream = queues_.find(blas_handles[handle].stream);
        return stream != nullptr ? *stream : resolve(function, kDefaultHandle);
    }

    // That of the current device.
    Queue& legacy(Layer layer) { return default_stream(layer, 0); }

    std::unordered_map<Word, BlasHandle> blas_handles;
    std::map<Word, int> contexts; // The device of each that the program has created.
    // Those that finish even the blocking transfers that they would otherwise leave pending.
    std::set<std::string> synchronizing_devices;
    Layer layer_in_use = Layer::Cuda; // That of the newest stream.

  private:
    static constexpr Word kDefaultHandle = 0;
    static constexpr Word kPerThreadHandle = 2; // The one between is the legacy stream's.

    struct DefaultStream {
        Queue* queue = nullptr;
        std::uint32_t last_user = 0;
    };

    // Unlike the system's thread ids, these are never reused.
    static std::uint64_t thread_number() {
        static std::atomic<std::uint64_t> last{0};
        thread_local const std::uint64_t own = ++last;
        return own;
    }

    Queue& make(const std::string& backend, const std::string& device, QueueKind kind,
                const char* label) {
        std::string name = device + ":" + label;
        const int count = ++counts_[name];
        if (count > 1 || (kind != QueueKind::Legacy && kind != QueueKind::PerThread)) {
            name += std::to_string(count);
        }
        return queues_.add(Queue{0, name, backend, device, kind});
    }

    Queue& make_stream(Layer layer, Word handle, QueueKind kind, const char* label) {
        layer_in_use = layer;
        Queue& stream = make(backend_name(layer), current_device_name(layer), kind, label);
        stream.handle = handle;
        return stream;
    }

    // A handle that was never seen being made is taken for a blocking stream, which orders most.
    Queue& look_up(const RuntimeFunction& function, Word handle) {
        if (handle > kPerThreadHandle) {
            const auto known = created_.find(handle);
            return known != created_.end() ? *(last_found_ = known->second)
                                           : add(function.layer, handle, QueueKind::Blocking);
        }
        // HIP's per-thread variants take even the explicit legacy handle for the per-thread stream.
        const bool follows_function = handle == kDefaultHandle || function.layer == Layer::Hip;
        const bool is_per_thread =
            handle == kPerThreadHandle || (follows_function && function.defaults_to_per_thread);
        return default_stream(function.layer, is_per_thread ? thread_number() : 0);
    }

    // Thread 0 stands for the legacy stream.
    Queue& default_stream(Layer layer, std::uint64_t thread) {
        auto& [stream, last_user] = defaults_[{layer, current_device(layer), thread}];
        last_user = thread_id();
        if (stream == nullptr) {
            stream = thread == 0 ? &make_stream(layer, kDefaultHandle, QueueKind::Legacy, "legacy")
                                 : &make_stream(layer, kPerThreadHandle, QueueKind::PerThread,
                                                "per-thread");
        }
        return *stream;
    }

    QueueTable& queues_;
    std::unordered_map<Word, Queue*> created_;
    Queue* last_found_ = nullptr; // Among those.
    std::map<std::tuple<Layer, int, std::uint64_t>, DefaultStream> defaults_;
    std::map<std::string, int> counts_; // Of the queues of each name.
};

} // namespace hazard

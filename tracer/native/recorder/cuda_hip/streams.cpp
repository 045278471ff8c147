#include "recorder/cuda_hip/streams.h"

#include <algorithm>
#include <atomic>

#include "recorder/support/thread_ids.h"

namespace hazard {
namespace {

constexpr Word kDefaultHandle = 0;
constexpr Word kLegacyHandle = 1;
constexpr Word kPerThreadHandle = 2;

// Unlike the system's thread ids, these are never reused.
std::uint64_t thread_number() {
    static std::atomic<std::uint64_t> last{0};
    thread_local const std::uint64_t own = ++last;
    return own;
}

} // namespace

int& current_device(Layer layer) {
    thread_local int devices[2] = {};
    return devices[static_cast<int>(layer)];
}

const char* backend_name(Layer layer) {
    return layer == Layer::Cuda ? "cuda" : "hip";
}

std::string device_name(Layer layer, int device) {
    return (layer == Layer::Cuda ? "CUDA" : "HIP") + std::to_string(device);
}

Queue& StreamTable::make(Layer layer, int device, QueueKind kind, const std::string& label) {
    layer_in_use_ = layer;
    const std::string owner = device_name(layer, device);
    std::string name = owner + ":" + label;
    const int count = ++counts_[name];
    if (count > 1 || label == "stream") {
        name += std::to_string(count);
    }
    return queues_.add(Queue{0, name, backend_name(layer), owner, kind});
}

Queue& StreamTable::add(Layer layer, Word handle, QueueKind kind) {
    Queue& stream = make(layer, current_device(layer), kind, "stream");
    stream.handle = handle;
    last_found_ = nullptr;
    return *(created_[handle] = &stream);
}

void StreamTable::remove(Word handle) {
    last_found_ = nullptr;
    created_.erase(handle);
}

std::vector<QueueId> StreamTable::remove_those_of_ended_threads() {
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

Queue& StreamTable::default_stream(const DefaultKey& key, QueueKind kind, const char* label) {
    auto& [stream, last_user] = defaults_[key];
    last_user = thread_id();
    if (stream == nullptr) {
        stream = &make(std::get<Layer>(key), std::get<int>(key), kind, label);
        stream->handle = kind == QueueKind::PerThread ? kPerThreadHandle : kDefaultHandle;
    }
    return *stream;
}

Queue& StreamTable::legacy(Layer layer, int device) {
    return default_stream({layer, device, 0}, QueueKind::Legacy, "legacy");
}

Queue& StreamTable::resolve(const RuntimeFunction& function, Word handle) {
    const Layer layer = function.layer;
    // HIP's per-thread variants take even the explicit legacy handle for the per-thread stream.
    const bool is_default =
        handle == kDefaultHandle || (handle == kLegacyHandle && layer == Layer::Hip);
    if (handle == kPerThreadHandle || (is_default && function.defaults_to_per_thread)) {
        return default_stream({layer, current_device(layer), thread_number()}, QueueKind::PerThread,
                              "per-thread");
    }
    if (handle == kDefaultHandle || handle == kLegacyHandle) {
        return legacy(layer, current_device(layer));
    }
    if (last_found_ == nullptr || last_found_->handle != handle) {
        const auto known = created_.find(handle);
        last_found_ =
            known != created_.end() ? known->second : &add(layer, handle, QueueKind::Blocking);
    }
    return *last_found_;
}

Queue& StreamTable::add_branch(const Queue& origin) {
    const std::string name = origin.device + ":branch";
    return queues_.add(Queue{0, name + std::to_string(++counts_[name]), origin.backend,
                             origin.device, QueueKind::Branch});
}

bool StreamTable::has_context(int device) const {
    return std::any_of(contexts_.begin(), contexts_.end(),
                       [&](const auto& context) { return context.second == device; });
}

bool StreamTable::add_context(Word context, int device) {
    const bool is_only = !has_context(device);
    contexts_[context] = device;
    return is_only;
}

std::optional<int> StreamTable::remove_context(Word context) {
    const auto removed = contexts_.extract(context);
    return removed && !has_context(removed.mapped()) ? std::optional(removed.mapped())
                                                     : std::nullopt;
}

Queue& StreamTable::of_blas(const RuntimeFunction& function, Word handle) {
    const auto bound = blas_streams_.find(handle);
    Queue* stream = bound != blas_streams_.end() ? queues_.find(bound->second) : nullptr;
    return stream != nullptr ? *stream : resolve(function, kDefaultHandle);
}

} // namespace hazard

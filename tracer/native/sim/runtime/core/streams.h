// Streams and events, and the order that they put work in.
#pragma once

#include "sim/runtime/core/callbacks.h"
#include "sim/runtime/core/handles.h"
#include "sim/runtime/core/work.h"

namespace hazard::standin {

class Streams {
  public:
    Streams(int devices, bool hip, std::recursive_mutex& mutex, simulator::Schedule schedule,
            std::uint64_t seed);

    Stream& open(int device, bool blocking, int priority = 0);
    void close(Stream& stream);
    Stream& named(Handle handle) const;
    Stream& legacy(int device) const { return *streams_[static_cast<std::size_t>(device)]; }
    bool is_legacy(const Stream& stream) const { return &stream == &legacy(stream.device); }

    // On a capturing stream, these add to the graph instead.
    void submit(Stream& stream, Work work);
    void record(Stream& stream, const std::shared_ptr<Event>& event, bool external);
    void wait(Stream& stream, const std::shared_ptr<Event>& event, bool external);

    void launch(Stream& stream, Executable& executable);

    void synchronize(Stream& stream);
    void synchronize(Event& event);
    void synchronize_device(int device);
    void finish_everything();
    Status query(Stream& stream);
    Status query(Event& event);

    void restart_in_child() { callbacks_.restart_in_child(); }

  private:
    void remove_destroyed();
    void wait_for_each(const std::vector<simulator::Mark>& marks);
    void follow(const Stream& stream, const simulator::Mark& mark);
    void follow_implicitly(const Stream& stream);
    void enqueue(const Stream& stream, const Work& work);
    simulator::Mark end_for_host(Stream& stream);
    Status poll(simulator::Mark mark, bool& refused);

    const bool hip_;
    simulator::Scheduler scheduler_;
    Callbacks callbacks_;
    // The legacy streams come first, one for each device.
    std::vector<std::unique_ptr<Stream>> streams_;
    bool used_ = false;
};

} // namespace hazard::standin

// A library for python_scenarios.py.
#include <unistd.h>

#include "bare_cuda.h"

// The process lingers after its interpreter has gone.
extern "C" void record_for_ever() {
    std::atexit([] { usleep(20'000); });
    const Stream stream = new_stream();
    const Event event = new_event();
    while (true) {
        cudaEventRecord(event, stream);
        usleep(200);
    }
}

// Stream capture: calls become the nodes of a graph, and nothing runs.
#pragma once

#include "sim/runtime/core/status.h"
#include "sim/runtime/core/work.h"

namespace hazard::standin {

void begin_capture(Stream& stream);
void add_node(Stream& stream, Work work);
// The stream waits for a captured event: a fork if it was outside the capture, else a join.
void join_capture(Stream& stream, const CapturePoint& point);
Graph end_capture(Stream& stream);

// A call that capture forbids fails, and spoils the capture.
void refuse_if_capturing(const CapturePoint& point, Status status);

bool same_topology(const Graph& one, const Graph& other);

} // namespace hazard::standin

// The kinds of gap that the recorder states. GapKind in tracer/trace/events.py gives each its
// effect on the verdict, and a test holds the names together.
#pragma once

#include <string_view>

namespace hazard {

struct GapKind {
    std::string_view name;
};

namespace gaps {

constexpr GapKind kLost{"lost"};
constexpr GapKind kLayout{"layout"};
constexpr GapKind kUnrecorded{"unrecorded"};
constexpr GapKind kGraphs{"graphs"};
constexpr GapKind kKernels{"kernels"};
constexpr GapKind kBlas{"blas"};
constexpr GapKind kCallback{"callback"};
constexpr GapKind kContexts{"contexts"};
constexpr GapKind kMemory{"memory"};
constexpr GapKind kFrees{"frees"};
constexpr GapKind kStores{"stores"};
constexpr GapKind kUnguarded{"unguarded"};
constexpr GapKind kUnwatched{"unwatched"};
constexpr GapKind kFlush{"flush"};
constexpr GapKind kPython{"python"};
constexpr GapKind kSymbols{"symbols"};

// Its detail is the name of a function that ran. The collector knows whether that is harmless.
constexpr GapKind kUnhookedCall{"unhooked"};

} // namespace gaps
} // namespace hazard

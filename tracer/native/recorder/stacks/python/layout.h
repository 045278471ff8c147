// Where each release of CPython keeps what a stack needs, as offsets in a 64-bit build.
#pragma once

#include "common/arguments.h"

namespace hazard::python {

// One run of the interpreter's loop, which is one native frame, executes some of the frames.
// This is how to tell which, and where on the native stack that run lies.
enum class Runs {
    OneForEachFrame,  // The thread lists a record for each run, on the native stack.
    EndAtMarkedFrame, // The same, and the outermost frame of each run is marked.
    EndAtEntryFrame,  // Each run adds a frame without code, which lies on the native stack.
};

struct ThreadLayout {
    Runs runs;
    Word run;             // The newest record. 0 if the release has none.
    Word frame;           // The innermost frame.
    bool frame_is_in_run; // Otherwise it is in the thread's state.
    Word previous_run;
};

// Offset 0 means that the release has no such field, except for `code`.
struct FrameLayout {
    Word code;
    Word previous;
    Word instruction; // A pointer; an index where the code has no `instructions`.
    Word owner;
    Word entry_mark = 0;
    Word copy_index = 0; // Which of the code's `copies` it runs.
};

struct CodeLayout {
    Word name;
    Word file;
    Word first_line;
    Word line_table;
    Word first_traceable = 0; // Before this instruction a frame is still being set up.
    Word instructions = 0;
    Word copies = 0; // Of the instructions, one for each thread.
};

// The flags of a str.
struct TextLayout {
    Word ascii_size;
    Word compact_size;
    unsigned kind_shift = 2; // Three bits for a character's width, then `compact`, then `ascii`.
};

struct ReleaseLayout {
    unsigned minor_version;
    bool is_free_threaded;
    ThreadLayout thread;
    FrameLayout frame;
    CodeLayout code;
    TextLayout text;

    // All that follows an object's header moves with its size.
    Word header_size() const { return is_free_threaded ? 32 : 16; }
    Word type() const { return header_size() - 8; }
    Word length() const { return header_size(); }
    Word type_name() const { return header_size() + 8; }
    Word type_flags() const { return header_size() + 152; }
    Word text_flags() const { return header_size() + 16; }
    Word bytes_data() const { return header_size() + 16; }
};

constexpr ThreadLayout kThread310{Runs::OneForEachFrame, 48, 24, false, 8};
constexpr ThreadLayout kThread311{Runs::EndAtMarkedFrame, 56, 8, true, 16};
constexpr ThreadLayout kThread312{Runs::EndAtEntryFrame, 56, 0, true, 8};
constexpr ThreadLayout kThread313{Runs::EndAtEntryFrame, 0, 72, false, 0};

// clang-format off
constexpr ReleaseLayout kLayouts[] = {
    {10, false, kThread310, {32, 24, 96,  0},       {112, 104, 40, 120},                {48, 72}},
    {11, false, kThread311, {32, 48, 56, 69, 68},   {128, 112, 72, 136, 168, 184},      {48, 72}},
    {12, false, kThread312, { 0,  8, 56, 70},       {128, 112, 68, 136, 176, 192},      {40, 56}},
    {13, false, kThread313, { 0,  8, 56, 70},       {128, 112, 68, 136, 184, 200},      {40, 56}},
    {13, true,  kThread313, { 0,  8, 56, 70},       {144, 128, 84, 152, 200, 216},      {56, 72}},
    {14, false, kThread313, { 0,  8, 56, 74},       {128, 112, 68, 136, 192, 208},      {40, 56}},
    {14, true,  kThread313, { 0,  8, 56, 78, 0, 72}, {144, 128, 84, 152, 208, 232, 224}, {56, 72, 8}},
};
// clang-format on

} // namespace hazard::python

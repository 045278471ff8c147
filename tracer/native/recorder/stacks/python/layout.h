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

struct Layout {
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

// Null for a release that is not known.
const Layout* layout_of(unsigned major, unsigned minor, bool is_free_threaded);

} // namespace hazard::python

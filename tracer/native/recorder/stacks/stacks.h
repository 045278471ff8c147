// Call stacks, spooled once each: native frames as offsets into their modules, Python's by name.
#pragma once

#include <set>

#include "recorder/spool/definitions.h"
#include "recorder/stacks/python/stack.h"

namespace hazard {

// Counted by the hook on free(). No library is unloaded without it changing, unless it stays 0
// because the loader frees through someone else.
inline std::atomic<std::uint64_t> frees_by_loader{0};

// The frames of a stack in their spooled form, for an event that is written later.
using SavedStack = std::string;

// Those of another thread that this one works for. If set, its stacks go on with them.
inline thread_local const SavedStack* outer_frames = nullptr;

class StackTable {
  public:
    explicit StackTable(Spool& spool) : spool_(spool) {}

    // The calling thread's stack. An id is never given to another stack.
    StackId current();
    void forget();

    SavedStack save_current();
    StackId intern(const SavedStack& stack);

    // Tells the calling thread's stack from any other. It takes microseconds.
    Fingerprint identify_current();

    // Appends the frames of the stack that was last identified.
    void describe_current(std::string& bytes);

    // Spools the paths of the loaded modules that it has not yet, for their imports to be checked.
    void list_new_modules();

  private:
    // A program that generates Python code can name any number of files.
    static constexpr std::size_t kMaxKnownPaths = 4096;

    StackId current_without_outer();
    StackId intern_current();
    StackId intern_with_python(CallTree::Path& path);
    void describe(const NativeFrame& frame, std::string& bytes);
    void describe(const python::RunningFrames::Frame& frame, std::string& bytes);
    void notice_unloads();
    void forget_addresses();
    const std::string& path_of(const char* loader_name);

    Spool& spool_;
    CallTree tree_;
    python::StackReader python_{spool_};
    Frames native_; // With the next, the stack that was last identified.
    bool has_python_frames_ = false;
    FlatMap<Fingerprint, StackId, Fingerprint::Hash> known_under_python_; // By path and frames.
    Definitions known_{spool_};
    std::map<std::string, std::string, std::less<>> paths_; // By the loader's name.
    std::set<std::string> listed_modules_;
    unsigned long long unloads_ = 0;
    std::uint64_t frees_when_counted_ = 0;
};

} // namespace hazard

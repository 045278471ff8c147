#include "recorder/stacks/stacks.h"

namespace hazard {

const std::string& StackTable::path_of(const char* loader_name) {
    const auto known = paths_.find(loader_name);
    return known != paths_.end()
               ? known->second
               : paths_.emplace(loader_name, module_path(loader_name)).first->second;
}

void StackTable::describe(const NativeFrame& frame, std::string& bytes) {
    Word offset = 0;
    const char* name = nullptr;
    for_each_module([&](const dl_phdr_info& module) {
        if (segment_at(module, PT_LOAD, frame.address) != nullptr) {
            offset = frame.address - module.dlpi_addr;
            name = module.dlpi_name;
        }
        return name != nullptr;
    });
    pack(bytes, FrameRecord{offset, name != nullptr ? path_of(name) : ""});
}

void StackTable::describe(const python::RunningFrames::Frame& frame, std::string& bytes) {
    const python::SourcePlace& place = python_.place_of(frame);
    // By now the program may be in another folder than the one that a relative name is from.
    const bool is_absolute = !place.file.empty() && place.file[0] == '/';
    const std::string file =
        without_folder(is_absolute ? path_of(place.file.c_str()) : place.file, std::getenv("HOME"));
    pack(bytes,
         FrameRecord{kPythonFrame | std::uint64_t{place.first_line} << 32 | place.line, file});
    pack(bytes, FunctionRecord{place.function});
}

// Python's frames go where the native frame that runs them is, and the interpreter's own are left
// out. Those whose native frames were not reached come last.
void StackTable::describe_current(std::string& bytes) {
    const auto* next = python_.frames().items.data();
    const auto* end = next + (has_python_frames_ ? python_.frames().count : 0);
    Word callee_start = ~Word{0};
    for (const NativeFrame& frame : native_) {
        const AddressRange callee{std::exchange(callee_start, frame.stack_pointer),
                                  frame.stack_pointer};
        for (; next != end && callee.holds(next->anchor); ++next) {
            describe(*next, bytes);
        }
        if (!has_python_frames_ || !python_.is_interpreter(frame.address)) {
            describe(frame, bytes);
        }
    }
    for (; next != end; ++next) {
        describe(*next, bytes);
    }
}

void StackTable::forget_addresses() {
    tree_.clear();
    known_.forget();
    known_under_python_.clear();
}

void StackTable::forget() {
    forget_addresses();
    if (paths_.size() > kMaxKnownPaths) {
        paths_.clear();
    }
    listed_modules_.clear();
}

// Another library may be given the addresses of one that was unloaded.
void StackTable::notice_unloads() {
    const std::uint64_t frees = frees_by_loader.load(std::memory_order_relaxed);
    if (frees != 0 && std::exchange(frees_when_counted_, frees) == frees) {
        return;
    }
    const unsigned long long unloads = count_modules().unloads;
    if (std::exchange(unloads_, unloads) != unloads) {
        forget_addresses();
        python_.forget_interpreter();
        paths_.clear();
    }
}

void StackTable::list_new_modules() {
    for (const std::string& name : loaded_libraries()) {
        if (listed_modules_.insert(name).second) {
            spool_.append(RecordType::Module, packed(SpooledModule{path_of(name.c_str())}));
        }
    }
}

StackId StackTable::current() {
    const StackId own = current_without_outer();
    if (outer_frames == nullptr || own == 0) {
        return own;
    }
    Fingerprint print;
    print.add(own, own);
    print.add_bytes(outer_frames->data(), outer_frames->size());
    return known_.intern(RecordType::Stack, print,
                         [&](std::string& bytes) { bytes += save_current() + *outer_frames; });
}

[[gnu::always_inline]] inline StackId StackTable::current_without_outer() {
    if (!can_list_modules()) {
        spool_.gap(gaps::kSymbols,
                   "a process was forked while another thread held the loader's lock, "
                   "so its events have no stacks");
        return 0;
    }
    notice_unloads();
    CallTree::Path* path = tree_.find_current();
    if (path == nullptr) {
        return intern_current();
    }
    if (path->stack != 0) {
        return path->stack;
    }
    if (!path->may_be_under_python && !python_.may_be_under(unwind_stack())) {
        return path->stack = intern_current();
    }
    return intern_with_python(*path);
}

// One native stack runs any number of Python's.
[[gnu::noinline]] StackId StackTable::intern_with_python(CallTree::Path& path) {
    path.may_be_under_python = true;
    Fingerprint print;
    print.add(to_word(&path), to_word(&path));
    python_.read(print);
    const StackId known = known_under_python_.find(print);
    return known != 0 ? known : known_under_python_.insert(print, intern_current());
}

Fingerprint StackTable::identify_current() {
    native_ = unwind_stack();
    Fingerprint print;
    for (const NativeFrame& frame : native_) {
        print.add(frame.address, frame.address);
    }
    has_python_frames_ = python_.may_be_under(native_) && python_.read(print);
    return print;
}

SavedStack StackTable::save_current() {
    std::string bytes;
    notice_unloads();
    identify_current();
    describe_current(bytes);
    return bytes;
}

StackId StackTable::intern(const SavedStack& stack) {
    Fingerprint print;
    print.add_bytes(stack.data(), stack.size());
    return known_.intern(RecordType::Stack, print, [&](std::string& bytes) { bytes += stack; });
}

[[gnu::noinline]] StackId StackTable::intern_current() {
    return known_.intern(RecordType::Stack, identify_current(),
                         [&](std::string& bytes) { describe_current(bytes); });
}

} // namespace hazard

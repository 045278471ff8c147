#include "recorder/stacks/stacks.h"

#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "common/modules.h"
#include "common/symbols.h"

namespace hazard {
namespace {

// A program that generates Python code can name any number of files.
constexpr std::size_t kMaxKnownPaths = 4096;

std::string without_folder(const std::string& path, const char* home) {
    const std::string prefix = std::string(home != nullptr ? home : "") + "/";
    const bool inside = prefix.size() > 2 && path.compare(0, prefix.size(), prefix) == 0;
    return inside ? "~/" + path.substr(prefix.size()) : path;
}

// Whoever reads the spool takes "~" for this folder.
std::string without_home(const std::string& path) {
    const char* home = std::getenv("HAZARD_TRACE_HOME");
    return without_folder(path, home != nullptr ? home : std::getenv("HOME"));
}

// The loader keeps a path as it was given, which may be relative.
std::string module_path(const char* loader_name) {
    if (loader_name[0] == '\0') {
        return executable_path();
    }
    // hazard-trace's own libraries can lie in the user's folder, and whoever reads a spool has
    // them.
    const char* slash = std::strrchr(loader_name, '/');
    if (slash != nullptr && std::string_view(slash + 1).rfind("libhazard_", 0) == 0) {
        return slash + 1;
    }
    char resolved[PATH_MAX];
    return without_home(realpath(loader_name, resolved) != nullptr ? resolved : loader_name);
}

struct Location {
    Word address;
    const char* module = nullptr;
    Word offset = 0;
};

int locate_in_module(dl_phdr_info* module, std::size_t, void* state) {
    auto& location = *static_cast<Location*>(state);
    const Word offset = location.address - module->dlpi_addr;
    for (int index = 0; index < module->dlpi_phnum; ++index) {
        const ElfW(Phdr) & segment = module->dlpi_phdr[index];
        if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) {
            location.module = module->dlpi_name;
            location.offset = offset;
            return 1;
        }
    }
    return 0;
}

} // namespace

std::string executable_path() {
    char path[PATH_MAX];
    const ssize_t length = readlink("/proc/self/exe", path, sizeof(path));
    return length > 0 ? without_home({path, static_cast<std::size_t>(length)}) : "";
}

const std::string& StackTable::path_of(const char* loader_name) {
    const auto known = paths_.find(loader_name);
    return known != paths_.end()
               ? known->second
               : paths_.emplace(loader_name, module_path(loader_name)).first->second;
}

void StackTable::describe(const NativeFrame& frame, std::string& bytes) {
    Location location{frame.address};
    for_each_module(locate_in_module, &location);
    pack(bytes,
         FrameRecord{location.offset, location.module != nullptr ? path_of(location.module) : ""});
}

void StackTable::describe(const python::SourcePlace& place, std::string& bytes) {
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
    const auto python =
        has_python_frames_ ? python_.describe() : std::vector<python::PlacedFrame>{};
    auto next = python.begin();
    Word callee_start = ~Word{0};
    for (const NativeFrame& frame : native_) {
        const CodeRange callee{std::exchange(callee_start, frame.stack_pointer),
                               frame.stack_pointer};
        for (; next != python.end() && callee.holds(next->anchor); ++next) {
            describe(next->place, bytes);
        }
        if (!has_python_frames_ || !python_.is_interpreter(frame.address)) {
            describe(frame, bytes);
        }
    }
    for (; next != python.end(); ++next) {
        describe(next->place, bytes);
    }
}

void StackTable::forget() {
    tree_.clear();
    known_.clear();
    known_under_python_.clear();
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
    if (unloads != unloads_) {
        unloads_ = unloads;
        tree_.clear();
        known_.clear();
        known_under_python_.clear();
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
    const auto [entry, is_new] = known_.try_emplace(print, last_id_ + 1);
    if (is_new) {
        spool_.append(RecordType::Stack, packed(IdRecord{++last_id_}) + stack);
    }
    return entry->second;
}

[[gnu::noinline]] StackId StackTable::intern_current() {
    const auto [entry, is_new] = known_.try_emplace(identify_current(), last_id_ + 1);
    if (is_new) {
        std::string bytes = packed(IdRecord{++last_id_});
        describe_current(bytes);
        spool_.append(RecordType::Stack, bytes);
    }
    return entry->second;
}

} // namespace hazard

#include "recorder/stacks.h"

#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <climits>
#include <cstdlib>

#include "common/symbols.h"

namespace hazard {
namespace {

std::string without_home(const std::string& path) {
    const char* home = std::getenv("HAZARD_TRACE_HOME");
    home = home != nullptr ? home : std::getenv("HOME");
    const std::string prefix = std::string(home != nullptr ? home : "") + "/";
    const bool inside = prefix.size() > 2 && path.compare(0, prefix.size(), prefix) == 0;
    return inside ? "~/" + path.substr(prefix.size()) : path;
}

// The loader keeps a path as it was given, which may be relative.
std::string module_path(const char* loader_name) {
    if (loader_name[0] == '\0') {
        return executable_path();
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

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* state) {
    auto& stack = *static_cast<Stack*>(state);
    const Word address = _Unwind_GetIP(context);
    if (address != 0 && !is_own_code(address)) {
        stack.frames[stack.depth++] = address;
    }
    return stack.depth == Stack::kMaxDepth ? _URC_END_OF_STACK : _URC_NO_REASON;
}

} // namespace

std::string executable_path() {
    char path[PATH_MAX];
    const ssize_t length = readlink("/proc/self/exe", path, sizeof(path));
    return length > 0 ? without_home({path, static_cast<std::size_t>(length)}) : "";
}

Stack Stack::capture() {
    Stack stack;
    _Unwind_Backtrace(add_frame, &stack);
    return stack;
}

void describe_frames(const Stack& stack, Fields& fields) {
    for (std::size_t index = 0; index < stack.depth; ++index) {
        Location location{stack.frames[index]};
        dl_iterate_phdr(locate_in_module, &location);
        fields.number<std::uint64_t>(location.offset)
            .text(location.module != nullptr ? module_path(location.module) : "");
    }
}

void StackTable::forget() {
    known_.clear();
    listed_modules_.clear();
}

void StackTable::list_new_modules() {
    for (const std::string& name : loaded_libraries()) {
        if (listed_modules_.insert(name).second) {
            spool_.append(RecordType::Module, Fields().text(module_path(name.c_str())));
        }
    }
}

StackId StackTable::intern(const Stack& stack) {
    Fingerprint print;
    print.add_bytes(reinterpret_cast<const char*>(stack.frames.data()), stack.depth * sizeof(Word));
    const auto [entry, is_new] = known_.try_emplace(print, last_id_ + 1);
    if (!is_new) {
        return entry->second;
    }
    Fields fields;
    fields.number(++last_id_);
    describe_frames(stack, fields);
    spool_.append(RecordType::Stack, fields);
    return last_id_;
}

} // namespace hazard

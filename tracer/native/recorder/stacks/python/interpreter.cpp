#include "recorder/stacks/python/interpreter.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "common/modules.h"
#include "recorder/stacks/python/exported.h"
#include "recorder/stacks/stacks.h"

namespace hazard::python {
namespace {

CodeRange extent_of(const dl_phdr_info& module) {
    CodeRange extent{~Word{0}, 0};
    for (int index = 0; index < module.dlpi_phnum; ++index) {
        const ElfW(Phdr) & segment = module.dlpi_phdr[index];
        if (segment.p_type == PT_LOAD) {
            const Word start = module.dlpi_addr + segment.p_vaddr;
            extent = {std::min(extent.start, start), std::max(extent.end, start + segment.p_memsz)};
        }
    }
    return extent;
}

bool is_named_python(const dl_phdr_info& module) {
    const std::string path = module.dlpi_name[0] != '\0' ? module.dlpi_name : executable_path();
    const std::string name = path.substr(path.rfind('/') + 1);
    return name == "python" || name.rfind("python3", 0) == 0 || name.rfind("libpython3", 0) == 0;
}

void read_version(const ExportedSymbols& symbols, Interpreter& found) {
    if (const auto* packed = reinterpret_cast<const unsigned long*>(symbols.find("Py_Version"))) {
        found.major = *packed >> 24 & 0xff;
        found.minor = *packed >> 16 & 0xff;
    } else if (const Word describe = symbols.find("Py_GetVersion")) {
        // Before 3.11. It formats the text into a buffer of its own, and does nothing else.
        const std::string_view text = reinterpret_cast<const char* (*)()>(describe)();
        const char* end = text.data() + text.size();
        const char* dot = std::from_chars(text.data(), end, found.major).ptr;
        std::from_chars(std::min(dot + 1, end), end, found.minor);
    }
}

int inspect_module(dl_phdr_info* module, std::size_t, void* result) {
    const ExportedSymbols symbols(*module);
    const Word thread_state = symbols.find("PyGILState_GetThisThreadState");
    if (thread_state == 0) {
        return 0;
    }
    Interpreter& found = static_cast<std::optional<Interpreter>*>(result)->emplace();
    found.module = extent_of(*module);
    found.is_whole_module = is_named_python(*module);
    read_version(symbols, found);
    const Word is_finalizing =
        symbols.find(found.minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    found.thread_state = reinterpret_cast<Word (*)()>(thread_state);
    found.is_finalizing = reinterpret_cast<int (*)()>(is_finalizing);
    if (is_finalizing != 0) {
        const bool is_free_threaded = symbols.find("_Py_MergeZeroLocalRefcount") != 0;
        found.layout = layout_of(found.major, found.minor, is_free_threaded);
    }
    return 1;
}

} // namespace

std::optional<Interpreter> find_interpreter() {
    std::optional<Interpreter> found;
    for_each_module(inspect_module, &found);
    return found;
}

} // namespace hazard::python

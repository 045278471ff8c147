#include "sim/runtime/core/wrappers.h"

#include <cstring>

#include "common/modules.h"
#include "common/symbols.h"

namespace hazard::standin {
namespace {

int note_recorder(dl_phdr_info* module, std::size_t, void* result) {
    if (std::strstr(module->dlpi_name, "/libhazard_recorder.so") == nullptr) {
        return 0;
    }
    for (int index = 0; index < module->dlpi_phnum; ++index) {
        const ElfW(Phdr) & segment = module->dlpi_phdr[index];
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
            const Word start = module->dlpi_addr + segment.p_vaddr;
            *static_cast<CodeRange*>(result) = {start, start + segment.p_memsz};
        }
    }
    return 1;
}

CodeRange find_recorder_code() {
    CodeRange code{};
    for_each_module(note_recorder, &code);
    return code;
}

} // namespace

const void* unwrapped(Word function, const void* data) {
    static const CodeRange recorder_code = find_recorder_code();
    const bool is_wrapper = recorder_code.holds(function) && data != nullptr;
    return is_wrapper ? *static_cast<const void* const*>(data)
                      : reinterpret_cast<const void*>(function);
}

} // namespace hazard::standin

#include "common/static_ggml.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/dynamic_section.h"
#include "common/instructions.h"

std::atomic<const hazard::StaticGgml*> hazard_static_ggml{nullptr};

namespace hazard {
namespace {

#ifdef __x86_64__
constexpr bool kCanDetour = true;
#else
constexpr bool kCanDetour = false;
#endif

bool is_program(const dl_phdr_info& module) {
    return module.dlpi_name[0] == '\0';
}

// A stripped ggml still has its operators' names. memmem would be faster, but under
// AddressSanitizer it refuses to read between two constants.
bool has_operator_names(const dl_phdr_info& module) {
    const auto has_them = [&](const ProgramHeader& segment) {
        constexpr char kName[] = "GET_ROWS_BACK";
        const auto* start = reinterpret_cast<const char*>(range_of(module, segment).start);
        const char* end = start + segment.p_filesz;
        return segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R &&
               std::search(start, end, kName, std::end(kName), std::equal_to<>()) != end;
    };
    return std::any_of(module.dlpi_phdr, module.dlpi_phdr + module.dlpi_phnum, has_them);
}

// Empty if it cannot be read.
std::string_view map_file(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return {};
    }
    const auto size = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
    void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes != MAP_FAILED ? std::string_view(static_cast<char*>(bytes), size) : "";
}

// These read a file that may be damaged. What lies outside it is empty, or zero.
std::string_view part_of(std::string_view bytes, Word offset, Word size = ~Word{0}) {
    return bytes.substr(std::min(offset, bytes.size()), size);
}

template <class Record> Record record_in(std::string_view bytes, Word index = 0) {
    Record record{};
    part_of(bytes, index * sizeof(Record)).copy(reinterpret_cast<char*>(&record), sizeof(Record));
    return record;
}

// The path may lead to another file by now, or to the loader if that was run by hand.
bool is_file_of(const dl_phdr_info& module, std::string_view file) {
    const std::string_view loaded(reinterpret_cast<const char*>(module.dlpi_phdr),
                                  module.dlpi_phnum * sizeof(ProgramHeader));
    return part_of(file, record_in<ElfW(Ehdr)>(file).e_phoff, loaded.size()) == loaded;
}

} // namespace

// Every ggml imports two functions for its backtraces that little else does. A library that exports
// it is hooked through the loader, unless it has the backends too and binds its own calls to them.
bool StaticGgml::is_in(const dl_phdr_info& module) {
    const DynamicSection section(module);
    if (!section.refers_to("execlp") || !section.refers_to("backtrace_symbols_fd")) {
        return false;
    }
    const char* const kHooked = "ggml_backend_buffer_free";
    const bool is_shared =
        !is_program(module) && section.address_of(kHooked) != 0 &&
        (section.refers_to(kHooked) || section.address_of("ggml_backend_unload") == 0);
    return !is_shared && has_operator_names(module);
}

StaticGgml::StaticGgml(const dl_phdr_info& module)
    : name_(is_program(module) ? program_invocation_short_name : file_name(module.dlpi_name)),
      extent_(extent_of(module)) {
    const std::string_view file =
        map_file(is_program(module) ? "/proc/self/exe" : module.dlpi_name);
    if (!is_file_of(module, file)) {
        problem = explain("its file cannot be read, or is not the one that was loaded");
    } else if (read_symbols(module, file); find("ggml_nbytes").start == 0) {
        problem = explain("is stripped of its symbols", "use a copy that is not stripped, or ");
    } else if (!kCanDetour) {
        problem = explain("that is recorded only on x86-64");
    } else if (find("ggml_tensor_overhead").start == 0) {
        problem = explain_absence("ggml_tensor_overhead"); // Optimised links drop it first.
    } else if (is_optimised_across_files()) {
        problem = explain("link-time optimisation has hidden its calls", "turn that off, or ");
    }
    munmap(const_cast<char*>(file.data()), file.size());
}

std::string StaticGgml::explain(const std::string& fault, const std::string& remedy) const {
    return name_ + " has ggml linked in statically, and " + fault + "; " + remedy +
           "build it with -DBUILD_SHARED_LIBS=ON";
}

std::string StaticGgml::explain_absence(const std::string& function) const {
    return explain("lacks " + function, "link it without --gc-sections and -flto, or ");
}

void StaticGgml::read_symbols(const dl_phdr_info& module, std::string_view file) {
    const auto header = record_in<ElfW(Ehdr)>(file);
    const std::string_view sections = part_of(file, header.e_shoff);
    for (Word index = 0; index < header.e_shnum; ++index) {
        const auto table = record_in<ElfW(Shdr)>(sections, index);
        const auto texts = record_in<ElfW(Shdr)>(sections, table.sh_link);
        has_all_names_ |= table.sh_type == SHT_SYMTAB;
        const bool is_table = table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM;
        const std::string_view entries =
            part_of(file, table.sh_offset, is_table ? table.sh_size : 0);
        for (Word entry = 0; entry < entries.size() / sizeof(ElfSymbol); ++entry) {
            const auto symbol = record_in<ElfSymbol>(entries, entry);
            std::string_view text = part_of(file, texts.sh_offset + symbol.st_name);
            text = text.substr(0, text.find('\0'));
            const Word start = module.dlpi_addr + symbol.st_value;
            if ((starts_with(text, "ggml_") || text == kRegistryVariable) &&
                symbol.st_shndx != SHN_UNDEF && segment_at(module, PT_LOAD, start) != nullptr) {
                symbols_.emplace(text, AddressRange{start, start + symbol.st_size});
            }
        }
    }
}

AddressRange StaticGgml::find(std::string_view symbol) const {
    const auto found = symbols_.find(symbol);
    return found != symbols_.end() ? found->second : AddressRange{};
}

// The hooks rely on calls between source files staying calls. The functions that are called here
// are so small that they would be the first to be inlined. The smaller one is never exported.
bool StaticGgml::is_optimised_across_files() const {
    const AddressRange caller =
        find(has_all_names_ ? "ggml_backend_sched_reset" : "ggml_tallocr_new");
    const AddressRange callee =
        find(has_all_names_ ? "ggml_hash_set_reset" : "ggml_backend_buffer_get_alignment");
    const auto is_callee = [&](Word target) { return target == callee.start; };
    return caller.start != 0 && !may_branch_to(caller.start, caller.end, is_callee);
}

// A linker can fold functions whose code is the same, though they take different objects.
bool StaticGgml::has_other_name(AddressRange function) const {
    return std::count_if(symbols_.begin(), symbols_.end(), [&](const auto& symbol) {
               return symbol.second.start == function.start &&
                      symbol.first.find('.') == std::string::npos;
           }) > 1;
}

std::string StaticGgml::install(const std::vector<Detour>& detours) const {
    for (const Detour& detour : detours) {
        const AddressRange function = find(detour.name);
        if (function.start != 0 &&
            (has_other_name(function) || !install_detour(function, detour))) {
            return explain("its " + std::string(detour.name) + " cannot be hooked");
        }
    }
    return "";
}

} // namespace hazard

// A few functions changed their parameters between major versions, but not their names.
#include <elf.h>
#include <link.h>

#include <cstdlib>

#include "sim/runtime/api/api.h"
#include "sim/runtime/loader/dynamic_section.h"

namespace hazard::standin {
namespace {

constexpr std::string_view kLibrary = kIsHip ? "libamdhip64.so." : "libcudart.so.";
constexpr int kDefaultVersion = kIsHip ? 6 : 13;
constexpr int kScale = kIsHip ? 10'000'000 : 1000;

int version_needed_by(dl_phdr_info* object, std::size_t, void*) {
    for (int index = 0; index < object->dlpi_phnum; ++index) {
        const ElfW(Phdr) & header = object->dlpi_phdr[index];
        if (header.p_type != PT_DYNAMIC) {
            continue;
        }
        const auto* entries = reinterpret_cast<ElfW(Dyn)*>(object->dlpi_addr + header.p_vaddr);
        for (const std::string_view name : DynamicSection(object->dlpi_addr, entries).needed()) {
            if (starts_with(name, kLibrary)) {
                return std::atoi(name.data() + kLibrary.size());
            }
        }
    }
    return 0;
}

} // namespace

int linked_version() {
    const int version = dl_iterate_phdr(version_needed_by, nullptr);
    return version != 0 ? version : kDefaultVersion;
}

QUERY_CALL(RuntimeGetVersion, (int* version), { at(version) = linked_version() * kScale; })
QUERY_CALL(DriverGetVersion, (int* version), { at(version) = linked_version() * kScale; })
EARLY_CU_CALL(DriverGetVersion, (int* version), { at(version) = linked_version() * kScale; })

} // namespace hazard::standin

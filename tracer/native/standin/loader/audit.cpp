// Makes a function that the stand-in lacks stop the program by name, when it is called.
//
// Otherwise an object linked with BIND_NOW would not even load, and no list of stubs covers the
// thousands of names in every release of every library. This is an LD_AUDIT module: the loader
// shows it each object after mapping and before relocation. It gives each such import a local
// definition. It also answers a dlopen of a replaced library, under any path, with its placeholder.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "common/arguments.h"
#include "standin/loader/dynamic_section.h"
#include "standin/loader/stubs.h"

namespace hazard::standin {
namespace {

struct Family {
    std::string_view library;
    std::string_view symbols;
};

// How the names of the replaced libraries start, and the names of their functions.
constexpr Family kCudaFamilies[] = {
    {"libcudart.so", "cuda"}, {"libcudart.so", "__cuda"}, {"libcuda.so", "cu"},
    {"libcublas", "cublas"},  {"libnccl.so", "nccl"},
};
constexpr Family kHipFamilies[] = {
    {"libamdhip64.so", "hip"},     {"libamdhip64.so", "__hip"}, {"libhipblas", "hipblas"},
    {"librocblas.so", "rocblas_"}, {"librccl.so", "nccl"},
};

struct Standin {
    std::vector<Family> families;
    Exports exports;
};

// The loader's lock guards these. They are never freed, because libraries are loaded during exit.
const Standin* standin = nullptr;
auto& early_objects = *new std::vector<const link_map*>;
auto& placeholder_paths = *new std::map<std::string_view, char*>;

// The symbol table may share its pages with code or with data.
int protection_at(std::uintptr_t address) {
    int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (std::FILE* maps = std::fopen("/proc/self/maps", "re")) {
        std::uintptr_t start = 0, end = 0;
        char flags[5];
        while (std::fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &start, &end, flags) ==
               3) {
            if (start <= address && address < end) {
                protection = PROT_READ | (flags[1] == 'w' ? PROT_WRITE : 0) |
                             (flags[2] == 'x' ? PROT_EXEC : 0);
                break;
            }
        }
        std::fclose(maps);
    }
    return protection;
}

// The loader does not look a local symbol up: it adds its value to the object's base.
void define_locally(Symbol& symbol, ElfW(Addr) value) {
    const auto address = reinterpret_cast<std::uintptr_t>(&symbol);
    const std::uintptr_t offset = address % static_cast<std::uintptr_t>(getpagesize());
    void* page = reinterpret_cast<void*>(address - offset);
    const int protection = protection_at(address);
    if (mprotect(page, offset + sizeof(symbol), PROT_READ | PROT_WRITE) == 0) {
        symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
        symbol.st_other = STV_HIDDEN;
        symbol.st_value = value;
        mprotect(page, offset + sizeof(symbol), protection);
    }
}

// A reference with a version names its library. Of the others only the name can tell.
bool belongs_to(const Import& import, const Family& family, bool family_has_versions) {
    if (family_has_versions) {
        return starts_with(import.library, family.library);
    }
    return import.library.empty() && is_named_with(import.name, family.symbols);
}

void redirect_imports(const link_map& object, const Family& family) {
    const std::vector<Import> imports = DynamicSection(object.l_addr, object.l_ld).imports();
    const bool has_versions = std::any_of(imports.begin(), imports.end(), [&](const Import& one) {
        return starts_with(one.library, family.library);
    });
    for (const Import& import : imports) {
        if (ELF64_ST_BIND(import.symbol->st_info) == STB_GLOBAL &&
            belongs_to(import, family, has_versions) && standin->exports.count(import.name) == 0) {
            define_locally(*import.symbol, to_word(stub_for(import.name)) - object.l_addr);
        }
    }
}

void redirect_imports(const link_map& object) {
    for (const std::string_view library : DynamicSection(object.l_addr, object.l_ld).needed()) {
        for (const Family& family : standin->families) {
            if (starts_with(library, family.library)) {
                redirect_imports(object, family);
            }
        }
    }
}

std::string_view file_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

// libcuda.so and libcuda.so.1.2 both mean libcuda.so.1. The newest release that fits wins.
char* placeholder_for(std::string_view name) {
    const auto extends = [](std::string_view longer, std::string_view shorter) {
        return starts_with(longer, shorter) &&
               (longer.size() == shorter.size() || longer[shorter.size()] == '.');
    };
    char* found = nullptr;
    for (const auto& [soname, path] : placeholder_paths) {
        if (name.find(".so") != name.npos && (extends(soname, name) || extends(name, soname))) {
            found = path;
        }
    }
    return found;
}

void note_placeholder(const link_map& object) {
    const std::string_view name = file_name(object.l_name);
    if (starts_with(name, "libhazard_standin_cuda_") ||
        starts_with(name, "libhazard_standin_hip_")) {
        placeholder_paths[DynamicSection(object.l_addr, object.l_ld).soname()] = object.l_name;
    }
}

const Standin* as_standin(const link_map& object) {
    const std::string_view name = file_name(object.l_name);
    const DynamicSection section(object.l_addr, object.l_ld);
    if (name == "libhazard_standin_cuda.so") {
        return new Standin{{std::begin(kCudaFamilies), std::end(kCudaFamilies)}, section.exports()};
    }
    if (name == "libhazard_standin_hip.so") {
        return new Standin{{std::begin(kHipFamilies), std::end(kHipFamilies)}, section.exports()};
    }
    return nullptr;
}

} // namespace

HAZARD_EXPORT unsigned la_version(unsigned version) {
    return std::min<unsigned>(version, LAV_CURRENT);
}

HAZARD_EXPORT char* la_objsearch(const char* name, std::uintptr_t*, unsigned stage) {
    char* placeholder = stage == LA_SER_ORIG ? placeholder_for(file_name(name)) : nullptr;
    return placeholder != nullptr ? placeholder : const_cast<char*>(name);
}

// The program itself is opened before the stand-in is, and relocated after.
HAZARD_EXPORT unsigned la_objopen(link_map* object, Lmid_t space, std::uintptr_t*) {
    if (space != LM_ID_BASE || object->l_ld == nullptr) {
        return 0;
    }
    note_placeholder(*object);
    if (standin != nullptr) {
        redirect_imports(*object);
    } else if ((standin = as_standin(*object)) != nullptr) {
        for (const link_map* early : early_objects) {
            redirect_imports(*early);
        }
    } else {
        early_objects.push_back(object);
    }
    return 0;
}

HAZARD_EXPORT unsigned la_objclose(std::uintptr_t* cookie) {
    const auto* object = reinterpret_cast<const link_map*>(*cookie);
    early_objects.erase(std::remove(early_objects.begin(), early_objects.end(), object),
                        early_objects.end());
    return 0;
}

} // namespace hazard::standin

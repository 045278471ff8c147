// The version of the runtime, and looking a function up by name, version and default stream.
//
// The answer comes from this library's own symbol table, as a real driver's does. dlsym could give
// a preloaded hook instead.
#include <string>

#include "common/dynamic_section.h"
#include "common/symbols.h"
#include "sim/runtime/api/exports.h"
#include "sim/runtime/loader/stubs.h"

namespace hazard::standin {
namespace {

constexpr std::uint64_t kPerThreadFlag = 2;
constexpr std::string_view kRuntimeLibrary = kIsHip ? "libamdhip64.so." : "libcudart.so.";
constexpr int kDefaultVersion = kIsHip ? 6 : 13;
constexpr int kVersionScale = kIsHip ? 10'000'000 : 1000;

enum class Found : int { Yes, No };

// From `version` on, `name` means the symbol with this suffix. Later revisions come later.
struct Revision {
    std::string_view name;
    int version;
    std::string_view suffix = "_v2";
};

#ifdef HAZARD_HIP
constexpr std::string_view kSymbolPrefix = "hip";
constexpr const char* kPerThreadSuffixes[] = {"_spt"};
constexpr Revision kRevisions[] = {{"GetDeviceProperties", 600, "R0600"}};
#else
constexpr std::string_view kSymbolPrefix = "cu";
constexpr const char* kPerThreadSuffixes[] = {"_ptsz", "_ptds"};
// clang-format off
constexpr Revision kRevisions[] = {
    {"CtxCreate", 3020}, {"CtxCreate", 11040, "_v3"}, {"CtxCreate", 12050, "_v4"},
    {"CtxDestroy", 4000}, {"CtxPopCurrent", 4000}, {"CtxPushCurrent", 4000},
    {"CtxGetDevice", 13000}, {"CtxSynchronize", 13000},
    {"DeviceGetUuid", 11040}, {"DeviceTotalMem", 3020}, {"DevicePrimaryCtxRelease", 11000},
    {"DevicePrimaryCtxReset", 11000}, {"DevicePrimaryCtxSetFlags", 11000},
    {"EventDestroy", 4000}, {"EventElapsedTime", 12080}, {"GetProcAddress", 12000},
    {"GraphExecUpdate", 12000}, {"GraphInstantiate", 11000}, {"LaunchHostFunc", 13020},
    {"MemAdvise", 12020}, {"MemPrefetchAsync", 12020},
    {"MemAlloc", 3020}, {"MemAllocHost", 3020}, {"MemAllocPitch", 3020}, {"MemFree", 3020},
    {"MemGetAddressRange", 3020}, {"MemGetInfo", 3020}, {"MemHostGetDevicePointer", 3020},
    {"MemHostRegister", 6050}, {"MemcpyBatchAsync", 13000}, {"Memcpy3DBatchAsync", 13000},
    {"Memcpy2D", 3020}, {"Memcpy2DAsync", 3020}, {"Memcpy2DUnaligned", 3020},
    {"Memcpy3D", 3020}, {"Memcpy3DAsync", 3020},
    {"MemcpyDtoD", 3020}, {"MemcpyDtoDAsync", 3020}, {"MemcpyDtoH", 3020},
    {"MemcpyDtoHAsync", 3020}, {"MemcpyHtoD", 3020}, {"MemcpyHtoDAsync", 3020},
    {"MemsetD8", 3020}, {"MemsetD16", 3020}, {"MemsetD32", 3020},
    {"MemsetD2D8", 3020}, {"MemsetD2D16", 3020}, {"MemsetD2D32", 3020},
    {"ModuleGetGlobal", 3020},
    {"StreamBeginCapture", 10010}, {"StreamDestroy", 4000}, {"StreamGetCtx", 12050},
    {"StreamGetCaptureInfo", 11030}, {"StreamGetCaptureInfo", 12030, "_v3"},
};
// clang-format on
#endif

void* own_function(const std::string& name) {
    const DynamicSection exports(to_word(__ehdr_start), _DYNAMIC);
    return reinterpret_cast<void*>(exports.address_of(name));
}

// Null only if the name cannot be one of this library's.
void* entry_point(std::string_view name, int version, bool per_thread) {
    if (!is_named_with(name, kSymbolPrefix)) {
        return nullptr;
    }
    std::string symbol(name);
    for (const Revision& revision : kRevisions) {
        if (revision.name == name.substr(kSymbolPrefix.size()) && revision.version <= version) {
            symbol = std::string(name).append(revision.suffix);
        }
    }
    for (const char* suffix : kPerThreadSuffixes) {
        if (void* variant = per_thread ? own_function(symbol + suffix) : nullptr) {
            return variant;
        }
    }
    void* function = own_function(symbol);
    return function != nullptr ? function : stub_for(symbol);
}

// Without a flag, the default stream is that of the symbol that was called.
void look_up(const char* name, void*& function, int version, std::uint64_t flags, Found* found) {
    require(name != nullptr && flags <= kPerThreadFlag);
    const bool per_thread =
        flags == 0 ? this_thread.per_thread != PerThread::Explicit : flags == kPerThreadFlag;
    function = entry_point(name, version, per_thread);
    put_if_wanted(found, function != nullptr ? Found::Yes : Found::No);
}

// As of the last minor release of the runtime that the program is linked against.
void look_up_as_linked(const char* name, void*& function, std::uint64_t flags, Found* found) {
    const int version = kIsHip ? linked_version() * 100 : linked_version() * 1000 + 90;
    look_up(name, function, version, flags, found);
}

} // namespace

int linked_version_of(std::string_view library, int otherwise) {
    int version = 0;
    for_each_module([&](const dl_phdr_info& module) {
        for (const std::string_view name : DynamicSection(module).needed()) {
            if (version == 0 && starts_with(name, library)) {
                version = std::atoi(name.data() + library.size());
            }
        }
        return version != 0;
    });
    return version != 0 ? version : otherwise;
}

// A few functions changed their parameters between major versions, but not their names.
int linked_version() {
    return linked_version_of(kRuntimeLibrary, kDefaultVersion);
}

QUERY_CALL(RuntimeGetVersion, [](int& version) { version = linked_version() * kVersionScale; })
QUERY_CALL(DriverGetVersion, like::cudaRuntimeGetVersion)
EARLY_CU_CALL(DriverGetVersion, like::cudaRuntimeGetVersion)

STREAM_CALL(GetDriverEntryPoint, look_up_as_linked)

#ifdef HAZARD_HIP
STREAM_CALL(GetProcAddress,
            [](const char* name, void*& function, int version, std::uint64_t flags, Found* found) {
                look_up(name, function, version, flags, found);
                require(function != nullptr);
            })
#else
STREAM_CALL(GetDriverEntryPointByVersion, look_up)
EARLY_CU_CALL(GetProcAddress_v2, look_up)
EARLY_CU_CALL(GetProcAddress,
              [](const char* name, void*& function, int version, std::uint64_t flags) {
                  look_up(name, function, version, flags, nullptr);
                  require(function != nullptr, Status::NotFound);
              })

// NVIDIA's own libraries reach the driver through these tables, which are not documented. Its
// compiler and its profiler can do without.
HAZARD_EXPORT Status cuGetExportTable() {
    const std::string_view caller = file_name_at(__builtin_return_address(0));
    for (const std::string_view library : {"libnvrtc", "libnvJitLink", "libcupti"}) {
        if (starts_with(caller, library)) {
            return Status::NotSupported;
        }
    }
    stop_as_unsupported("cuGetExportTable, which a static CUDA runtime needs; build with "
                        "-cudart shared, or in Python use cuda.bindings.driver");
}
#endif

} // namespace hazard::standin

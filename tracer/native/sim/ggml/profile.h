// How each kind of simulated GPU behaves. sanitizer/rules/ggml_table.py holds the same rules, with
// their sources, under the registry's name.
//
// Every kind accepts each operator that the CPU does, and reorders no graph. "metal" copies the
// weights, where the real backend maps them. No note tells the user of these differences.
#pragma once

#include <string_view>

namespace hazard::simulator {

enum class PinnedUse {
    None,      // The backend offers no pinned memory.
    Transfers, // It is only copied from and to.
    Compute,   // Graphs also work straight from it.
};

// What has become of an asynchronous transfer of pageable memory when its call returns.
enum class Pageable { Pending, Staged, Finished };

enum class CopyOrder {
    OnSource,            // The destination waits for it, but it does not wait for the destination.
    OnSourceBetweenBoth, // It waits for the destination too.
    OnDestination,       // From pinned memory or the same device only. It waits for no other queue.
};

struct Profile {
    const char* registry = "SIM-CUDA"; // The analyzer looks the ordering rules up by this name.
    PinnedUse pinned = PinnedUse::Transfers;
    Pageable uploads = Pageable::Staged;
    Pageable downloads = Pageable::Finished;
    CopyOrder copies = CopyOrder::OnSource;
    bool free_waits = true;
    bool has_made_up_addresses = false;
    bool has_one_queue = false; // All the backends of a device submit to it.
};

// The profile for a name that --simulate takes. The defaults are those of "discrete".
inline Profile profile_named(std::string_view name) {
    Profile profile;
    if (name == "integrated") {
        profile.pinned = PinnedUse::Compute;
    } else if (name == "vulkan") {
        profile.registry = "SIM-Vulkan";
        profile.uploads = Pageable::Finished;
        profile.copies = CopyOrder::OnDestination;
        profile.free_waits = false;
        profile.has_made_up_addresses = true;
    } else if (name == "metal") {
        profile.registry = "SIM-Metal";
        profile.pinned = PinnedUse::None;
        profile.downloads = Pageable::Pending;
        profile.copies = CopyOrder::OnSourceBetweenBoth;
        profile.free_waits = false;
        profile.has_one_queue = true;
    }
    return profile;
}

} // namespace hazard::simulator

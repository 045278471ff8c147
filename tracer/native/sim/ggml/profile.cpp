#include "sim/ggml/profile.h"

namespace hazard::simulator {

Profile profile_named(std::string_view name) {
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

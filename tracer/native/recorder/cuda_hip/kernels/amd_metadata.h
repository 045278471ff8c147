// The kernels in the metadata of an AMD code object, which is MessagePack.
#pragma once

#include "recorder/cuda_hip/kernels/bytes.h"

namespace hazard::kernels {

// One value. The items of a map are its keys and values in turn.
struct MessagePack {
    std::uint64_t number = 0;
    std::string_view text = "";
    std::vector<MessagePack> items = {};

    // An empty value for a key that the map lacks.
    const MessagePack& operator[](std::string_view key) const {
        static const MessagePack& nothing = *new MessagePack;
        for (std::size_t index = 0; index + 1 < items.size(); index += 2) {
            if (items[index].text == key) {
                return items[index + 1];
            }
        }
        return nothing;
    }
};

inline std::uint64_t take_big_endian(std::string_view& bytes, std::size_t size) {
    std::uint64_t number = 0;
    for (const char byte : take(bytes, size)) {
        number = number << 8 | static_cast<std::uint8_t>(byte);
    }
    return number;
}

// A short text, list or map has its size in its tag. The other tags of one kind stand in a row,
// each with a field twice as wide as the last.
inline MessagePack take_value(std::string_view& bytes, int depth_left = 16) {
    const std::uint64_t tag = take_big_endian(bytes, 1);
    const auto is_in = [&](unsigned first, unsigned last) { return tag >= first && tag <= last; };
    const auto field = [&](unsigned first_tag, unsigned narrowest) {
        return take_big_endian(bytes, narrowest << (tag - first_tag) % 4);
    };
    if (!is_in(0x80, 0xdf)) {
        return {tag};
    }
    if (is_in(0xc0, 0xc3) || is_in(0xcc, 0xd3)) {
        return {tag <= 0xc3 ? tag == 0xc3 : field(0xcc, 1)}; // Nil, false and true come first.
    }
    if (is_in(0xa0, 0xbf) || is_in(0xd9, 0xdb)) {
        return {0, take(bytes, tag <= 0xbf ? tag - 0xa0 : field(0xd9, 1))};
    }
    require(depth_left > 0 && !is_in(0xc4, 0xd8));
    const bool is_map = tag < 0x90 || tag >= 0xde;
    const std::uint64_t count = tag < 0xa0 ? tag % 16 : field(is_map ? 0xde : 0xdc, 2);
    MessagePack container;
    while (container.items.size() < (is_map ? 2 * count : count)) {
        container.items.push_back(take_value(bytes, depth_left - 1));
    }
    return container;
}

inline ImageKernels read_amd_metadata(std::string_view bytes) {
    const MessagePack metadata = take_value(bytes);
    ImageKernels found;
    for (const MessagePack& kernel : metadata["amdhsa.kernels"].items) {
        Parameters parameters;
        for (const MessagePack& argument : kernel[".args"].items) {
            const bool is_read_only =
                argument[".is_const"].number == 1 || argument[".actual_access"].text == "read_only";
            const std::size_t size = argument[".size"].number;
            require(size <= kLargestParameter && parameters.size() < kMostParameters);
            // The hidden ones are filled in by the runtime.
            if (argument[".value_kind"].text.rfind("hidden_", 0) != 0) {
                parameters.push_back({argument[".offset"].number, size, is_read_only});
            }
        }
        found.emplace(kernel[".name"].text, std::move(parameters));
    }
    return found;
}

} // namespace hazard::kernels

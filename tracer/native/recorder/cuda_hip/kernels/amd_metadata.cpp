// The metadata of an AMD code object, which is MessagePack.
#include "recorder/cuda_hip/kernels/images.h"

namespace hazard::kernels {
namespace {

class MessagePack {
  public:
    enum class Kind { Number, Text, List, Map };

    // For a list or a map, `number` counts the items that follow.
    struct Item {
        Kind kind;
        std::uint64_t number = 0;
        std::string_view text = "";
    };

    explicit MessagePack(std::string_view bytes) : bytes_(bytes) {}

    // Reads past a whole value, with all that it holds.
    Item value() {
        const Item first = next();
        for (std::uint64_t left = held_by(first); left > 0; --left) {
            left += held_by(next());
        }
        return first;
    }

    // `visit` must read each value.
    template <class Visit> void for_each_item(Visit visit) {
        for (std::uint64_t left = begin(Kind::List); left > 0; --left) {
            visit();
        }
    }

    template <class Visit> void for_each_key(Visit visit) {
        for (std::uint64_t left = begin(Kind::Map) / 2; left > 0; --left) {
            visit(value().text);
        }
    }

  private:
    static std::uint64_t held_by(const Item& item) {
        return item.kind == Kind::List || item.kind == Kind::Map ? item.number : 0;
    }

    std::uint64_t begin(Kind kind) {
        const Item item = next();
        require(item.kind == kind);
        return item.number;
    }

    std::string_view take(std::size_t size) {
        const std::string_view taken = part_of(bytes_, 0, size);
        bytes_.remove_prefix(size);
        return taken;
    }

    std::uint64_t big_endian(std::size_t size) {
        std::uint64_t number = 0;
        for (const char byte : take(size)) {
            number = number << 8 | static_cast<std::uint8_t>(byte);
        }
        return number;
    }

    Item next() {
        const std::uint64_t tag = big_endian(1);
        if (tag < 0x80 || tag >= 0xe0) {
            return {Kind::Number, tag};
        }
        if (tag < 0xa0) {
            return tag < 0x90 ? Item{Kind::Map, 2 * (tag - 0x80)} : Item{Kind::List, tag - 0x90};
        }
        return tag < 0xc0 ? Item{Kind::Text, 0, take(tag - 0xa0)} : next_sized(tag);
    }

    // The tags of one kind stand in a row, each with a size field twice as wide as the last.
    Item next_sized(std::uint64_t tag) {
        if (tag <= 0xc3) {
            return {Kind::Number, tag == 0xc3}; // Nil, false and true.
        }
        if (tag >= 0xcc && tag <= 0xd3) {
            return {Kind::Number, big_endian(1U << (tag - 0xcc) % 4)};
        }
        require(tag >= 0xd9);
        if (tag <= 0xdb) {
            return {Kind::Text, 0, take(big_endian(1U << (tag - 0xd9)))};
        }
        return tag <= 0xdd ? Item{Kind::List, big_endian(2U << (tag - 0xdc))}
                           : Item{Kind::Map, 2 * big_endian(2U << (tag - 0xde))};
    }

    std::string_view bytes_;
};

// The hidden ones are filled in by the runtime.
void read_argument(MessagePack& pack, Layout& layout) {
    Parameter parameter;
    bool is_hidden = false;
    pack.for_each_key([&](std::string_view key) {
        const MessagePack::Item value = pack.value();
        if (key == ".offset") {
            parameter.offset = value.number;
        } else if (key == ".size") {
            parameter.size = value.number;
        } else if (key == ".value_kind") {
            is_hidden = value.text.rfind("hidden_", 0) == 0;
        } else if (key == ".is_const" || key == ".actual_access") {
            parameter.is_read_only |= value.number == 1 || value.text == "read_only";
        }
    });
    require(parameter.size <= kLargestParameter && layout.size() < kMostParameters);
    if (!is_hidden) {
        layout.push_back(parameter);
    }
}

void read_kernel(MessagePack& pack, Layouts& layouts) {
    std::string_view name;
    Layout layout;
    pack.for_each_key([&](std::string_view key) {
        if (key == ".args") {
            pack.for_each_item([&] { read_argument(pack, layout); });
        } else if (key == ".name") {
            name = pack.value().text;
        } else {
            pack.value();
        }
    });
    layouts.emplace(name, std::move(layout));
}

} // namespace

Layouts read_amd_metadata(std::string_view message_pack) {
    MessagePack pack(message_pack);
    Layouts layouts;
    pack.for_each_key([&](std::string_view key) {
        if (key == "amdhsa.kernels") {
            pack.for_each_item([&] { read_kernel(pack, layouts); });
        } else {
            pack.value();
        }
    });
    return layouts;
}

} // namespace hazard::kernels

// The spool's records. tracer/spool/layout.py describes them, and the build makes the structs and
// enums from that: tools/generate_headers.py FOLDER, and then -IFOLDER.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "generated/gap_kinds.h"
#include "generated/spool_layout.h"

namespace hazard {

// Ids count from 1 within a process, and 0 means none.
using BufferId = std::uint32_t;
using QueueId = std::uint32_t;
using GpuEventId = std::uint32_t;
using StackId = std::uint32_t;
using FootprintId = std::uint32_t;
using CallId = std::uint32_t;
using EventNumber = std::uint64_t;

// In an access, buffer 0 is memory that no buffer holds, and the offset is an address.
constexpr BufferId kPageableMemory = 0;

template <class Number> std::size_t packed_size(Number) {
    return sizeof(Number);
}

// A text is its length, in 16 bits, and its bytes.
inline std::size_t packed_size(std::string_view text) {
    return sizeof(std::uint16_t) + std::min<std::size_t>(text.size(), UINT16_MAX);
}

// Each returns the end of what it wrote.
template <class Number> char* put_field(char* place, Number value) {
    std::memcpy(place, &value, sizeof(value));
    return place + sizeof(value);
}

inline char* put_field(char* place, std::string_view text) {
    text = text.substr(0, UINT16_MAX);
    place = put_field(place, static_cast<std::uint16_t>(text.size()));
    return std::copy(text.begin(), text.end(), place);
}

// Appends a record's fields to `bytes`.
template <class Record> void pack(std::string& bytes, const Record& record) {
    record.visit_fields([&](auto... fields) {
        const std::size_t start = bytes.size();
        bytes.resize(start + (packed_size(fields) + ...));
        char* place = &bytes[start];
        ((place = put_field(place, fields)), ...);
    });
}

template <class Record> std::string packed(const Record& record) {
    std::string bytes;
    pack(bytes, record);
    return bytes;
}

} // namespace hazard

// PyTorch's objects, as far as they are read here. The recorder is built without PyTorch's headers,
// so probe.h checks all of this against the library that the program has loaded.
#pragma once

#include <algorithm>
#include <memory>
#include <string_view>

#include "common/arguments.h"

namespace hazard::pytorch {

struct RecordFunction;
struct TensorImpl;

template <class Field> const Field& field_at(const void* object, std::size_t offset) {
    return *reinterpret_cast<const Field*>(static_cast<const char*>(object) + offset);
}

// How a std::vector begins.
template <class Item> struct Items {
    const Item* first;
    const Item* last;

    const Item* begin() const { return first; }
    const Item* end() const { return last; }
    std::size_t size() const { return static_cast<std::size_t>(last - first); }
};

struct StdString {
    const char* characters;
    std::size_t size;
    char room[16];

    std::string_view view() const { return {characters, size}; }
};

struct IValue {
    static constexpr std::uint32_t kTensorTag = 1;
    static constexpr std::size_t kListItems = 16;

    const void* payload;
    std::uint32_t tag;

    const TensorImpl* tensor() const {
        return tag == kTensorTag ? static_cast<const TensorImpl*>(payload) : nullptr;
    }
    const Items<IValue>& list() const { return field_at<Items<IValue>>(payload, kListItems); }
    bool flag() const { return returned_true(to_word(payload)); }
};

struct AliasInfo {
    char sets[136];
    bool is_write;
};

struct SchemaArgument {
    StdString name;
    char type_and_default[64];
    const AliasInfo* alias; // Null unless the operator writes it, or returns a view of it.
    bool is_keyword_only;

    bool is_written() const { return alias != nullptr && alias->is_write; }
};

struct FunctionSchema {
    StdString name;
    StdString overload;
    Items<SchemaArgument> arguments;
    const void* capacity;
    Items<SchemaArgument> returns;
};

struct SizesAndStrides {
    static constexpr std::size_t kInlineRank = 5;

    std::size_t rank;
    union {
        const std::int64_t* outside;
        std::int64_t inside[2 * kInlineRank];
    };

    const std::int64_t* sizes() const { return rank > kInlineRank ? outside : inside; }
    const std::int64_t* strides() const { return sizes() + std::max(rank, kInlineRank); }
};

// The fields of a TensorImpl that follow one another in every release.
struct TensorFields {
    SizesAndStrides shape;
    std::int64_t storage_offset;
    std::int64_t elements;
    std::uint16_t type;
    std::int8_t device_type;
    std::int8_t device_index;
};

constexpr std::size_t kStorageOfTensor = 16;
constexpr std::size_t kDataOfStorage = 16;
constexpr std::int8_t kCpuDevice = 0;
constexpr std::int8_t kCudaDevice = 1; // ROCm builds use it too.

// PyTorch owns what a start callback returns, and deletes it through this.
struct ObserverContext {
    virtual ~ObserverContext() = default;
};

struct RecordFunctionCallback {
    std::unique_ptr<ObserverContext> (*start)(const RecordFunction&);
    void (*end)(const RecordFunction&, ObserverContext*);
    double sampling_probability = 1;
    std::array<bool, 10> scopes{true}; // Only the first, which is that of operators.
    bool needs_inputs = true;
    bool needs_outputs = true;
    bool needs_ids = false;
};

// The functions and offsets of one build.
struct Abi {
    std::uint64_t (*add_callback)(RecordFunctionCallback);
    const char* (*name_of)(const RecordFunction*);
    bool (*is_tensor_list)(const IValue*);
    bool (*is_optional_tensor_list)(const IValue*);
    int (*current_stream)(std::int32_t device, Word* stream);
    std::size_t schema_offset;
    std::size_t inputs_offset;
    std::size_t outputs_offset;
    std::size_t tensor_fields_offset;

    // Null for a range that only has a name. In place of the schema, that has a pointer to the
    // name or its length.
    const FunctionSchema* schema(const RecordFunction& record) const {
        constexpr Word kLongestName = 1 << 20;
        const auto* found = field_at<const FunctionSchema*>(&record, schema_offset);
        const bool is_schema =
            to_word(found) > kLongestName && found->name.characters == name_of(&record);
        return is_schema ? found : nullptr;
    }

    // Valid only in the start callback.
    Items<IValue> inputs(const RecordFunction& record) const {
        const auto* first = field_at<const IValue*>(&record, inputs_offset);
        return {first, first + field_at<std::size_t>(&record, inputs_offset + sizeof(first))};
    }

    const Items<IValue>& outputs(const RecordFunction& record) const {
        return field_at<Items<IValue>>(&record, outputs_offset);
    }

    bool holds_tensors(const IValue& value) const {
        return is_tensor_list(&value) || is_optional_tensor_list(&value);
    }
};

// Set once, before the callback is added.
inline Abi torch_abi{};

} // namespace hazard::pytorch

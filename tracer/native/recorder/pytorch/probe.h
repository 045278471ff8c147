// Finds where one build of PyTorch keeps things, by running an operator on decoy tensors. It does
// so in a copy of the process, so a surprise cannot crash the host.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include "common/isolated.h"
#include "recorder/pytorch/tensors.h"
#include "recorder/support/safe_copy.h"

namespace hazard::pytorch {

class AbiProbe {
  public:
    // Fills in torch_abi. Returns what is not as expected, or null.
    static const char* run(void* library) {
        AbiProbe probe;
        if (const char* missing = probe.find_functions(library)) {
            return missing;
        }
        run_isolated(run_on_new_thread, &probe, sizeof(probe));
        torch_abi = probe.abi_;
        return probe.problem_;
    }

  private:
    static constexpr std::size_t kSearchedBytes = 768;
    static constexpr int kInt64 = 4;
    static constexpr int kFloat32 = 6;

    using TensorHandle = const TensorImpl**;

    const char* find_functions(void* library) {
        const char* missing = nullptr;
        const auto find = [&](auto& function, const char* name) {
            function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, name));
            missing = function == nullptr ? name : missing;
        };
        find(abi_.add_callback, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
        find(abi_.name_of, "_ZNK2at14RecordFunction4nameEv");
        find(abi_.is_tensor_list, "_ZNK3c106IValue12isTensorListEv");
        find(abi_.is_optional_tensor_list, "_ZNK3c106IValue20isOptionalTensorListEv");
        find(abi_.current_stream, "aoti_torch_get_current_cuda_stream");
        find(from_blob_, "aoti_torch_create_tensor_from_blob");
        find(index_put_, "aoti_torch_index_put_out");
        return missing;
    }

    // The caller's thread may be inside a mode that sends operators to Python.
    static void run_on_new_thread(void* state) {
        running_ = static_cast<AbiProbe*>(state);
        const auto task = [](void*) -> void* {
            running_->run_operator();
            return nullptr;
        };
        pthread_t thread;
        if (pthread_create(&thread, nullptr, task, nullptr) == 0) {
            pthread_join(thread, nullptr);
        }
    }

    // It comes down to other.clone().index_put_([row], value, True).
    void run_operator() {
        const std::int64_t sizes[] = {3, 5};
        const std::int64_t strides[] = {7, 1};
        std::int64_t first_row = 0;
        float floats[32] = {};
        TensorHandle other = nullptr, row = nullptr;
        problem_ = "a tensor";
        from_blob_(storage_, 2, sizes, strides, 2, kFloat32, kCpuDevice, 0, &table_);
        from_blob_(floats, 2, sizes, strides, 0, kFloat32, kCpuDevice, 0, &other);
        from_blob_(&first_row, 1, &strides[1], &strides[1], 0, kInt64, kCpuDevice, 0, &row);
        from_blob_(floats, 0, sizes, strides, 0, kFloat32, kCpuDevice, 0, &value_);
        abi_.tensor_fields_offset = search(*table_, [](const char* place) {
            const SizesAndStrides& shape = field_at<SizesAndStrides>(place, 0);
            return shape.rank == 2 && shape.inside[0] == 3 && shape.inside[1] == 5;
        });
        torch_abi = abi_;
        if (is_table(TensorView(*table_))) {
            problem_ = "an operator's callback";
            abi_.add_callback({on_start, on_end});
            index_put_(table_, other, &row, 1, value_, true);
        }
    }

    bool is_table(const TensorView& tensor) const {
        std::string text;
        if (tensor.residence == Residence::Host) {
            tensor.describe(text);
        }
        return text == "float32[3, 5]" && to_word(tensor.address) == to_word(storage_ + 2) &&
               tensor.length == 19 * sizeof(float);
    }

    static std::unique_ptr<ObserverContext> on_start(const RecordFunction& record) {
        const bool is_decoy = std::string_view(torch_abi.name_of(&record)) == "aten::index_put_";
        return is_decoy && running_->read_start(record) ? std::make_unique<ObserverContext>()
                                                        : nullptr;
    }

    static void on_end(const RecordFunction& record, ObserverContext* context) {
        if (context != nullptr) {
            running_->read_end(record);
        }
    }

    bool read_start(const RecordFunction& record) {
        problem_ = "an operator's arguments";
        abi_.inputs_offset = search(&record, [&](const char* place) {
            return field_at<Word>(place, sizeof(Word)) == 4 &&
                   points_to(place, *value_, 2 * sizeof(IValue));
        });
        const Items<IValue> inputs = abi_.inputs(record);
        int indices = 0;
        for_each_tensor(inputs.first[1], [&](const TensorView&, int) { ++indices; });
        updated_ = inputs.first->tensor();
        if (updated_ == nullptr || indices != 1 || !inputs.first[3].flag()) {
            return false;
        }
        problem_ = "an operator's schema";
        abi_.schema_offset = search(
            &record, [&](const char* place) { return points_to(place, abi_.name_of(&record)); });
        const FunctionSchema* schema = abi_.schema(record);
        return schema != nullptr && schema->arguments.size() == 4 && schema->returns.size() == 1 &&
               schema->arguments.first[0].is_written() &&
               schema->arguments.first[2].alias == nullptr &&
               schema->arguments.first[2].name.view() == "values";
    }

    void read_end(const RecordFunction& record) {
        problem_ = "an operator's results";
        abi_.outputs_offset = search(&record, [&](const char* place) {
            const auto& outputs = field_at<Items<IValue>>(place, 0);
            return outputs.last == outputs.first + 1 && points_to(place, updated_);
        });
        if (abi_.outputs(record).first->tensor() == updated_) {
            problem_ = nullptr;
        }
    }

    // Whether the word at `place` is the address of something that holds `value` at that offset.
    static bool points_to(const char* place, const void* value, std::size_t offset = 0) {
        const void* found = nullptr;
        return copy_safely(reinterpret_cast<char*>(&found), field_at<char*>(place, 0) + offset,
                           sizeof(found)) &&
               found == value;
    }

    // If nothing matches, the checks that follow fail or the copy crashes.
    template <class Matches> static std::size_t search(const void* object, Matches matches) {
        std::size_t offset = 0;
        while (offset < kSearchedBytes && !matches(&field_at<char>(object, offset))) {
            offset += sizeof(Word);
        }
        return offset;
    }

    static inline AbiProbe* running_ = nullptr;
    Abi abi_{};
    int (*from_blob_)(void* data, std::int64_t rank, const std::int64_t* sizes,
                      const std::int64_t* strides, std::int64_t offset, int type, int device_type,
                      int device, TensorHandle* made) = nullptr;
    int (*index_put_)(TensorHandle out, TensorHandle self, const TensorHandle* indices,
                      std::uint32_t count, TensorHandle values, bool accumulates) = nullptr;
    float storage_[32] = {};
    TensorHandle table_ = nullptr;
    TensorHandle value_ = nullptr;
    const TensorImpl* updated_ = nullptr;
    const char* problem_ = "a helper process";
};

} // namespace hazard::pytorch

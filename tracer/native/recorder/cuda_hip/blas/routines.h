// What the columns of routines.def mean, and the reading of a call's operands by them.
#pragma once

#include "recorder/cuda_hip/blas/operands.h"

namespace hazard::blas {

// Either batched form has its count after the last operand.
enum class Batching : std::uint8_t {
    Single,
    Strided,      // Each operand's stride follows its leading dimension or increment.
    PointerArray, // Each operand is an array of pointers.
};

// Of sizes, leading dimensions, increments and counts. A batch's stride always has 64 bits.
enum class Integers : std::uint8_t { Narrow, Wide };

// The bits of an element of each kind of operand, or one of the two constants below.
struct Types {
    std::int16_t input;
    std::int16_t output;
    std::int16_t scalar; // Alpha, beta, and a reduction's result.
};

constexpr std::int16_t kTypeFollows = -1;   // The next argument is the operand's data type.
constexpr std::int16_t kByComputeType = -2; // The argument after the operands and count decides.

namespace types {

constexpr Types kH{16, 16, 16};
constexpr Types kS{32, 32, 32};
constexpr Types kD{64, 64, 64};
constexpr Types kC{64, 64, 64};
constexpr Types kZ{128, 128, 128};
constexpr Types kRealScalarC{64, 64, 32};
constexpr Types kRealScalarZ{128, 128, 64};
constexpr Types kHalfToHalf{16, 16, 32};
constexpr Types kHalfToSingle{16, 32, 32};
constexpr Types kExS{kTypeFollows, kTypeFollows, 32};
constexpr Types kExC{kTypeFollows, kTypeFollows, 64};
constexpr Types kExComputed{kTypeFollows, kTypeFollows, kByComputeType};
constexpr Types kEx{kTypeFollows, kTypeFollows, kTypeFollows};

} // namespace types

struct Routine {
    Integers integers;
    Batching batching;
    Types types;
};

// Takes a call's arguments one after another.
class ArgumentCursor {
  public:
    ArgumentCursor(const RuntimeCall& read, Integers integers, std::size_t first)
        : call(read), integers_(integers), next_(first) {}

    const char* pointer() { return call.pointer(next_++); }
    int enumerator() { return call.integer(next_++); }
    std::int64_t stride() { return static_cast<std::int64_t>(call.words[next_++]); }
    std::int64_t size() { return integers_ == Integers::Wide ? stride() : enumerator(); }
    bool is(Constant constant) { return enumerator() == number_for(call, constant); }
    bool is_transposed() { return !is(kNotTransposed); }

    Part fill() {
        const int mode = enumerator();
        if (mode == number_for(call, kLowerFill)) {
            return Part::Lower;
        }
        return mode == number_for(call, kUpperFill) ? Part::Upper : Part::Whole;
    }

    const RuntimeCall& call;

  private:
    Integers integers_;
    std::size_t next_;
};

// The scalar that an operand is multiplied by. If that is zero, the operand is not referred to.
enum class Factor { Alpha, Beta, None };

// The routines of one family have the same parameters, in their plain form. It takes those in
// their order, and the reader takes what the other forms put between.
class RoutineReader;
using Family = void (*)(RoutineReader&);

// Never use it under the recorder's lock: it asks the library for the handle's pointer mode.
class RoutineReader : public ArgumentCursor {
  public:
    RoutineReader(const RuntimeCall& read, Routine routine)
        : ArgumentCursor(read, routine.integers, 1), routine_(routine) {}

    void alpha() { alpha_ = scalar("alpha", Mode::Read); }
    void beta() { beta_ = scalar("beta", Mode::Read); }
    void result() { result_ = scalar("result", Mode::Write); }

    Operand& input(const char* name, Dimensions dimensions, Factor factor = Factor::Alpha) {
        return array(name, Mode::Read, routine_.types.input, dimensions, factor);
    }

    // One that is read as well is a write too: that conflicts with all that a read does.
    Operand& output(const char* name, Dimensions dimensions, Factor factor = Factor::None) {
        return array(name, Mode::Write, routine_.types.output, dimensions, factor);
    }

    Operands read(Family family) {
        thread_local LibraryFunction get_mode("cublasGetPointerMode_v2", "hipblasGetPointerMode");
        family(*this);
        read_trailing_arguments();
        PointerMode mode{};
        const bool knows_mode = get_mode(call, call.words[0], to_word(&mode));
        if (knows_mode && mode == PointerMode::Host) {
            drop_multiples_of_zero(Factor::Alpha, alpha_);
            drop_multiples_of_zero(Factor::Beta, beta_);
        }
        Operands operands;
        if (!has_effect()) {
            return operands;
        }
        for (const Term& term : terms_) {
            operands.add(term.operand);
        }
        if (!knows_mode) {
            operands.why_incomplete = "has scalars in a pointer mode that its library did not tell";
        } else if (mode == PointerMode::Host) {
            // A reduction of nothing returns at once.
            operands.waits = !result_.is_empty() && !terms_[0].operand.is_empty();
            result_.side = Side::Unknown;
            operands.add(operands.waits ? result_ : kNoScalar);
        } else {
            for (const Operand& one : {alpha_, beta_, result_}) {
                operands.add(one);
            }
        }
        return operands;
    }

  private:
    static constexpr Operand kNoScalar{"", Mode::Read, nullptr, kUnknownType};

    struct Term {
        Operand operand;
        Factor factor;
    };

    int bits(int declared) { return declared == kTypeFollows ? bits_of(enumerator()) : declared; }

    Operand scalar(const char* name, Mode mode) {
        return {name, mode, pointer(), bits(routine_.types.scalar)};
    }

    Operand& array(const char* name, Mode mode, int type, Dimensions dimensions, Factor factor) {
        Operand operand{name, mode, pointer(), bits(type), dimensions, size()};
        operand.batch.stride = routine_.batching == Batching::Strided ? stride() : 0;
        operand.batch.is_pointer_array = routine_.batching == Batching::PointerArray;
        return terms_.push_back({operand, factor}).operand;
    }

    // Unless they are halves, GemmEx's scalars are as wide as C's elements, and 32 bits at least.
    void read_trailing_arguments() {
        const std::int64_t count = routine_.batching == Batching::Single ? 1 : size();
        for (Term& term : terms_) {
            term.operand.batch.count = count;
        }
        if (routine_.types.scalar == kByComputeType) {
            const int compute_type = enumerator();
            const bool is_half =
                std::any_of(std::begin(kHalfComputeTypes), std::end(kHalfComputeTypes),
                            [&](Constant half) { return number_for(call, half) == compute_type; });
            alpha_.bits = beta_.bits = is_half ? 16 : std::max(32, terms_.back().operand.bits);
        }
    }

    // Reading the scalar takes a system call, so that is done only if it multiplies something.
    void drop_multiples_of_zero(Factor factor, const Operand& value) {
        const auto is_multiple = [&](const Term& term) { return term.factor == factor; };
        if (std::any_of(terms_.begin(), terms_.end(), is_multiple) &&
            is_zero(value.address, value.bits)) {
            for (Term& term : terms_) {
                term.operand.address = is_multiple(term) ? nullptr : term.operand.address;
            }
        }
    }

    // A routine with nothing to write returns at once, and reads nothing either.
    bool has_effect() const {
        return !result_.is_empty() ||
               std::any_of(terms_.begin(), terms_.end(), [](const Term& term) {
                   return term.operand.mode == Mode::Write && !term.operand.is_empty();
               });
    }

    Routine routine_;
    SmallVector<Term, 3> terms_;
    Operand alpha_ = kNoScalar;
    Operand beta_ = kNoScalar;
    Operand result_ = kNoScalar;
};

} // namespace hazard::blas

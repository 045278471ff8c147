#include "recorder/cuda_hip/blas/routines.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "recorder/cuda_hip/blas/library_function.h"

namespace hazard::blas {
namespace {

// Takes a call's arguments one after another.
class ArgumentCursor {
  public:
    ArgumentCursor(const RuntimeCall& call, Integers integers, std::size_t first)
        : call_(call), integers_(integers), next_(first) {}

    const char* pointer() { return call_.pointer<const char>(next_++); }
    int enumerator() { return call_.integer(next_++); }
    std::int64_t stride() { return static_cast<std::int64_t>(call_.words[next_++]); }
    std::int64_t integer() { return integers_ == Integers::Wide ? stride() : enumerator(); }
    std::size_t position() const { return next_; }

  private:
    const RuntimeCall& call_;
    Integers integers_;
    std::size_t next_;
};

// The scalar that an operand is multiplied by. If that is zero, the operand is not referred to.
enum class Factor { Alpha, Beta, None };

// Takes a routine's arguments in their order, and gathers its operands. A family's function calls
// it for the plain form, and it takes what the other forms put between.
class RoutineReader {
  public:
    RoutineReader(const RuntimeCall& call, Routine routine)
        : call_(call), routine_(routine), cursor_(call, routine.integers, 1) {}

    const RuntimeCall& call() const { return call_; }
    std::int64_t size() { return cursor_.integer(); }
    bool is(Constant constant) { return cursor_.enumerator() == number_for(call_, constant); }
    bool is_transposed() { return !is(kNotTransposed); }

    Part fill() {
        const int mode = cursor_.enumerator();
        if (mode == number_for(call_, kLowerFill)) {
            return Part::Lower;
        }
        return mode == number_for(call_, kUpperFill) ? Part::Upper : Part::Whole;
    }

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

    Operands finish() {
        read_trailing_arguments();
        const std::optional<PointerMode> mode = ask_pointer_mode();
        if (mode == PointerMode::Host) {
            empty_multiples_of_zero();
        }
        Operands operands;
        if (!has_effect()) {
            return operands;
        }
        for (const Term& term : terms_) {
            operands.add(term.operand);
        }
        if (!mode) {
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

    int bits(int declared) {
        return declared == kTypeFollows ? bits_of(cursor_.enumerator()) : declared;
    }

    Operand scalar(const char* name, Mode mode) {
        return {name, mode, cursor_.pointer(), bits(routine_.types.scalar)};
    }

    Operand& array(const char* name, Mode mode, int type, Dimensions dimensions, Factor factor) {
        Operand operand{name, mode, cursor_.pointer(), bits(type), dimensions, cursor_.integer()};
        operand.batch.stride = routine_.batching == Batching::Strided ? cursor_.stride() : 0;
        operand.batch.is_pointer_array = routine_.batching == Batching::PointerArray;
        return terms_.push_back({operand, factor}).operand;
    }

    void read_trailing_arguments() {
        const std::int64_t count = routine_.batching == Batching::Single ? 1 : cursor_.integer();
        for (Term& term : terms_) {
            term.operand.batch.count = count;
        }
        if (routine_.types.scalar == kByComputeType) {
            alpha_.bits = beta_.bits = scalar_bits(cursor_.enumerator());
        }
    }

    // Unless they are halves, GemmEx's scalars are as wide as C's elements, and 32 bits at least.
    int scalar_bits(int compute_type) {
        const bool is_half =
            std::any_of(std::begin(kHalfComputeTypes), std::end(kHalfComputeTypes),
                        [&](Constant half) { return number_for(call_, half) == compute_type; });
        return is_half ? 16 : std::max(32, terms_.back().operand.bits);
    }

    std::optional<PointerMode> ask_pointer_mode() const {
        thread_local LibraryFunction of_cuda("cublasGetPointerMode_v2");
        thread_local LibraryFunction of_hip("hipblasGetPointerMode");
        LibraryFunction& ask = call_.function.layer == Layer::Cuda ? of_cuda : of_hip;
        PointerMode mode{};
        return ask(call_, call_.words[0], to_word(&mode)) ? std::optional(mode) : std::nullopt;
    }

    void empty_multiples_of_zero() {
        for (const Factor factor : {Factor::Alpha, Factor::Beta}) {
            const Operand& value = factor == Factor::Alpha ? alpha_ : beta_;
            const auto is_multiple = [&](const Term& term) { return term.factor == factor; };
            if (std::any_of(terms_.begin(), terms_.end(), is_multiple) &&
                is_zero(value.address, value.bits)) {
                for (Term& term : terms_) {
                    term.operand.address = is_multiple(term) ? nullptr : term.operand.address;
                }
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

    const RuntimeCall& call_;
    Routine routine_;
    ArgumentCursor cursor_;
    SmallVector<Term, 3> terms_;
    Operand alpha_ = kNoScalar;
    Operand beta_ = kNoScalar;
    Operand result_ = kNoScalar;
};

Dimensions vector_of(std::int64_t length) {
    return {1, length};
}

// The routines of one vector take it for empty unless its increment is positive.
void require_positive_increment(Operand& vector) {
    vector.dimensions.columns = vector.leading_dimension > 0 ? vector.dimensions.columns : 0;
}

void read_gemm(RoutineReader& next) {
    const bool transposes_a = next.is_transposed();
    const bool transposes_b = next.is_transposed();
    const std::int64_t m = next.size();
    const std::int64_t n = next.size();
    const std::int64_t k = next.size();
    next.alpha();
    next.input("A", Dimensions{m, k}.transposed_if(transposes_a));
    next.input("B", Dimensions{k, n}.transposed_if(transposes_b));
    next.beta();
    next.output("C", {m, n});
}

void read_gemv(RoutineReader& next) {
    const bool is_transposed = next.is_transposed();
    const Dimensions stored{next.size(), next.size()};
    const Dimensions applied = stored.transposed_if(is_transposed);
    next.alpha();
    next.input("A", stored);
    next.input("x", vector_of(applied.columns));
    next.beta();
    next.output("y", vector_of(applied.columns > 0 ? applied.rows : 0));
}

void read_ger(RoutineReader& next) {
    const Dimensions updated{next.size(), next.size()};
    next.alpha();
    next.input("x", vector_of(updated.rows));
    next.input("y", vector_of(updated.columns));
    next.output("A", updated, Factor::Alpha);
}

// The square matrix that multiplies another from one side.
Dimensions square_beside(Dimensions other, bool is_left, Part part) {
    const std::int64_t size = is_left ? other.rows : other.columns;
    return {size, size, part};
}

void read_symm(RoutineReader& next) {
    const bool is_left = next.is(kLeftSide);
    const Part part = next.fill();
    const Dimensions result{next.size(), next.size()};
    next.alpha();
    next.input("A", square_beside(result, is_left, part));
    next.input("B", result);
    next.beta();
    next.output("C", result);
}

void read_syrk(RoutineReader& next) {
    const Part part = next.fill();
    const bool is_transposed = next.is_transposed();
    const Dimensions applied{next.size(), next.size()};
    next.alpha();
    next.input("A", applied.transposed_if(is_transposed));
    next.beta();
    next.output("C", {applied.rows, applied.rows, part});
}

// Reads what trsm and trmm share, up to A. Returns the dimensions of B.
Dimensions read_triangular(RoutineReader& next) {
    const bool is_left = next.is(kLeftSide);
    const Part part = next.fill();
    next.is_transposed();
    const Part strict = part == Part::Lower ? Part::StrictlyLower : Part::StrictlyUpper;
    const bool has_unit_diagonal = next.is(kUnitDiagonal);
    const Dimensions other{next.size(), next.size()};
    next.alpha();
    next.input("A", square_beside(other, is_left, has_unit_diagonal ? strict : part));
    return other;
}

void read_trsm(RoutineReader& next) {
    next.output("B", read_triangular(next));
}

bool is_trmm_in_place(const RuntimeCall& call) {
    thread_local LibraryFunction get_version("hipRuntimeGetVersion");
    int version = 0;
    return call.function.layer == Layer::Hip && get_version(call, to_word(&version)) &&
           version < kFirstHipWithTrmmResult;
}

void read_trmm(RoutineReader& next) {
    if (is_trmm_in_place(next.call())) {
        read_trsm(next);
        return;
    }
    const Dimensions result = read_triangular(next);
    next.input("B", result);
    next.output("C", result);
}

void read_geam(RoutineReader& next) {
    const bool transposes_a = next.is_transposed();
    const bool transposes_b = next.is_transposed();
    const Dimensions result{next.size(), next.size()};
    next.alpha();
    next.input("A", result.transposed_if(transposes_a));
    next.beta();
    next.input("B", result.transposed_if(transposes_b), Factor::Beta);
    next.output("C", result);
}

void read_axpy(RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.alpha();
    next.input("x", length);
    next.output("y", length, Factor::Alpha);
}

void read_scal(RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.alpha();
    require_positive_increment(next.output("x", length));
}

void read_vector_copy(RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.input("x", length, Factor::None);
    next.output("y", length);
}

void read_dot(RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    next.input("x", length, Factor::None);
    next.input("y", length, Factor::None);
    next.result();
}

void read_norm(RoutineReader& next) {
    const Dimensions length = vector_of(next.size());
    require_positive_increment(next.input("x", length, Factor::None));
    next.result();
}

// In the order of Family.
constexpr void (*kFamilies[])(RoutineReader&) = {
    read_gemm, read_gemv, read_ger,  read_symm,        read_syrk, read_trmm, read_trsm,
    read_geam, read_axpy, read_scal, read_vector_copy, read_dot,  read_norm,
};

} // namespace

Operands read_routine(const RuntimeCall& call, Routine routine) {
    RoutineReader reader(call, routine);
    kFamilies[static_cast<std::size_t>(routine.family)](reader);
    return reader.finish();
}

HostCopy read_copy(const RuntimeCall& call, Integers integers, Copied copied, Towards towards) {
    ArgumentCursor next(call, integers, 0);
    const bool is_matrix = copied == Copied::Matrix;
    const Dimensions dimensions{is_matrix ? next.integer() : 1, next.integer()};
    const std::int64_t element_size = next.integer();
    const bool is_plausible = element_size > 0 && element_size < INT_MAX / 8;
    const int bits = is_plausible ? 8 * static_cast<int>(element_size) : kUnknownType;
    const auto side = [&](const char* name, Mode mode, bool is_on_device) {
        Operand operand{name, mode, next.pointer(), bits, dimensions, next.integer()};
        operand.side = is_on_device ? Side::Device : Side::Host;
        return operand;
    };
    HostCopy copy{};
    copy.operands.add(side(is_matrix ? "A" : "x", Mode::Read, towards == Towards::Host));
    copy.operands.add(side(is_matrix ? "B" : "y", Mode::Write, towards == Towards::Device));
    copy.form = is_matrix ? Form::Strided : Form::Single;
    copy.stream_argument = next.position();
    return copy;
}

} // namespace hazard::blas

// Calls whose exact signature is not ours to know.
//
// Every ggml interface function takes integers and pointers only. Receiving and passing on more
// words than any of them has keeps a call intact even if a build adds a trailing parameter.
//
// The words that a caller did not pass are its own variables, and a compiler feels free to store
// there. So a function that receives them only copies them, and calls one that is not inlined.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace hazard {

using Word = std::uintptr_t;

#define HAZARD_ANY_PARAMETERS                                                                      \
    hazard::Word a0, hazard::Word a1, hazard::Word a2, hazard::Word a3, hazard::Word a4,           \
        hazard::Word a5, hazard::Word a6, hazard::Word a7, hazard::Word a8, hazard::Word a9
#define HAZARD_ANY_ARGUMENTS (hazard::Arguments{{a0, a1, a2, a3, a4, a5, a6, a7, a8, a9}})
#define HAZARD_EXPORT extern "C" __attribute__((visibility("default")))

using AnyFunction = Word (*)(HAZARD_ANY_PARAMETERS);

struct Arguments {
    std::array<Word, 10> words{};

    // Views the leading arguments as a struct of word-sized members.
    template <class Named> Named as() const {
        static_assert(sizeof(Named) <= sizeof(words));
        Named named;
        std::memcpy(&named, words.data(), sizeof(named));
        return named;
    }

    template <class Pointee> Pointee* pointer(std::size_t index) const {
        return reinterpret_cast<Pointee*>(words[index]);
    }

    Word forward(AnyFunction function) const {
        return function(words[0], words[1], words[2], words[3], words[4], words[5], words[6],
                        words[7], words[8], words[9]);
    }
};

// What others call in order to run `body`, which must be declared noinline.
template <Word (*body)(const Arguments&)> Word entry_to(HAZARD_ANY_PARAMETERS) {
    return body(HAZARD_ANY_ARGUMENTS);
}

template <class Pointee> Word to_word(Pointee* pointer) {
    return reinterpret_cast<Word>(pointer);
}

// Only the low byte of a returned bool is defined.
inline bool returned_true(Word result) {
    return (result & 0xff) != 0;
}

} // namespace hazard

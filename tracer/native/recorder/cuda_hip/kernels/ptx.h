// The entries of PTX text, such as: .entry scale(.param .u64 data, .param .align 8 .b8 shape[24])
#pragma once

#include <cctype>
#include <charconv>

#include "recorder/cuda_hip/kernels/bytes.h"

namespace hazard::kernels {

// Takes a word or a single mark from the front of the text, past any comments. Empty at the end.
inline std::string_view take_word(std::string_view& text) {
    const auto is_letter = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_' || letter == '$' || letter == '%';
    };
    for (;;) {
        text.remove_prefix(std::min(text.find_first_not_of(" \t\n\v\f\r"), text.size()));
        const std::string_view start = text.substr(0, 2);
        if (start != "//" && start != "/*") {
            break;
        }
        const std::string_view closing = start == "//" ? "\n" : "*/";
        const std::size_t end = text.find(closing, start.size());
        text.remove_prefix(end != text.npos ? end + closing.size() : text.size());
    }
    auto end = text.begin() + (text.empty() ? 0 : 1);
    if (!text.empty() && (text[0] == '.' || is_letter(static_cast<unsigned char>(text[0])))) {
        end = std::find_if_not(end, text.end(), is_letter);
    }
    return take(text, static_cast<std::size_t>(end - text.begin()));
}

// 0 unless all of the word is one.
inline std::size_t number_in(std::string_view word) {
    std::size_t number = 0;
    const bool is_whole = std::from_chars(word.begin(), word.end(), number).ptr == word.end();
    require(number <= kLargestParameter);
    return is_whole ? number : 0;
}

// Returns the mark that ends it. An alignment after the type is that of what it points to.
inline std::string_view read_parameter(std::string_view& text, Parameters& parameters) {
    std::size_t alignment = 0;
    std::size_t size = 0;
    std::string_view word = take_word(text);
    for (; word != "," && word != ")"; word = take_word(text)) {
        require(!word.empty());
        if (word == ".align" && size == 0) {
            alignment = number_in(take_word(text));
        } else if (word == "[") {
            size *= number_in(take_word(text));
        } else if (size == 0 && word.size() > 2 && word[0] == '.') {
            size = number_in(word.substr(2)) / 8; // Only a type, such as .u64, has a number there.
            alignment = std::max(alignment, size);
        }
    }
    require(size <= kLargestParameter && parameters.size() < kMostParameters);
    if (size > 0) {
        const std::size_t end =
            parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
        parameters.push_back({(end + alignment - 1) / alignment * alignment, size});
    }
    return word;
}

inline ImageKernels read_ptx(std::string_view text) {
    ImageKernels found;
    for (std::string_view word = take_word(text); !word.empty(); word = take_word(text)) {
        if (word == ".entry") {
            Parameters& parameters = found[std::string(take_word(text))] = {};
            for (word = take_word(text); word == "(" || word == ",";) {
                word = read_parameter(text, parameters);
            }
        }
    }
    return found;
}

} // namespace hazard::kernels

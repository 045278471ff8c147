// The entries of PTX text, such as: .entry scale(.param .u64 data, .param .align 8 .b8 shape[24])
#include <cctype>
#include <charconv>

#include "recorder/cuda_hip/kernels/images.h"

namespace hazard::kernels {
namespace {

// Splits the text into words and single marks, without its comments. Empty at the end.
class PtxWords {
  public:
    explicit PtxWords(std::string_view text) : text_(text) {}

    std::string_view next() {
        while (skip_space_or_comment()) {
        }
        std::size_t size = std::min<std::size_t>(1, text_.size());
        const bool is_word = size > 0 && (text_[0] == '.' || is_letter(text_[0]));
        while (is_word && size < text_.size() && is_letter(text_[size])) {
            ++size;
        }
        const std::string_view word = text_.substr(0, size);
        text_.remove_prefix(size);
        return word;
    }

  private:
    static bool is_letter(char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' ||
               letter == '$' || letter == '%';
    }

    bool skip_space_or_comment() {
        const std::string_view start = text_.substr(0, 2);
        if (start == "//" || start == "/*") {
            const std::string_view closing = start == "//" ? "\n" : "*/";
            const std::size_t end = text_.find(closing, start.size());
            text_.remove_prefix(end != text_.npos ? end + closing.size() : text_.size());
        } else if (!start.empty() && std::isspace(static_cast<unsigned char>(start[0])) != 0) {
            text_.remove_prefix(1);
        } else {
            return false;
        }
        return true;
    }

    std::string_view text_;
};

// 0 unless all of the word is one.
std::size_t number_in(std::string_view word) {
    std::size_t number = 0;
    const bool is_whole = std::from_chars(word.begin(), word.end(), number).ptr == word.end();
    require(number <= kLargestParameter);
    return is_whole ? number : 0;
}

// 0 unless the word is a type, such as .u64.
std::size_t size_of_type(std::string_view word) {
    return word.size() > 2 && word[0] == '.' ? number_in(word.substr(2)) / 8 : 0;
}

// Returns the mark that ends it. An alignment after the type is that of what it points to.
std::string_view read_parameter(PtxWords& words, Layout& layout) {
    std::size_t alignment = 0;
    std::size_t size = 0;
    std::string_view word = words.next();
    for (; word != "," && word != ")"; word = words.next()) {
        require(!word.empty());
        if (word == ".align" && size == 0) {
            alignment = number_in(words.next());
        } else if (word == "[") {
            size *= number_in(words.next());
        } else if (size == 0) {
            size = size_of_type(word);
            alignment = std::max(alignment, size);
        }
    }
    require(size <= kLargestParameter && layout.size() < kMostParameters);
    if (size > 0) {
        const std::size_t end = layout.empty() ? 0 : layout.back().offset + layout.back().size;
        layout.push_back({(end + alignment - 1) / alignment * alignment, size});
    }
    return word;
}

} // namespace

Layouts read_ptx(std::string_view text) {
    PtxWords words(text);
    Layouts layouts;
    for (std::string_view word = words.next(); !word.empty(); word = words.next()) {
        if (word == ".entry") {
            Layout& layout = layouts[std::string(words.next())] = {};
            for (word = words.next(); word == "(" || word == ",";) {
                word = read_parameter(words, layout);
            }
        }
    }
    return layouts;
}

} // namespace hazard::kernels

// What a kernel's mangled name says of it.
#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace hazard::kernels {

constexpr std::size_t kLongestName = 120;

struct Signature {
    std::string name;                  // Without its template's arguments.
    std::vector<bool> points_to_const; // For each parameter. Empty for a name that is not mangled.
    bool takes_nothing = false;        // Its name is mangled, and lists no parameter.
};

// Empty if it is not mangled. A short plain name can be a type's, as "f" is.
inline std::string demangled(const std::string& symbol) {
    constexpr std::string_view kNoise = "(anonymous namespace)::";
    if (symbol.rfind("_Z", 0) != 0) {
        return "";
    }
    const std::unique_ptr<char, void (*)(void*)> owned(
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
    std::string text = owned != nullptr ? owned.get() : "";
    for (std::size_t at = text.find(kNoise); at != text.npos; at = text.find(kNoise, at)) {
        text.erase(at, kNoise.size());
    }
    return text;
}

// Drops what stands in brackets, but for the parameters, which come last.
inline std::string outline(const std::string& declaration) {
    std::string kept;
    int depth = 0;
    bool is_in_parameters = true;
    for (auto letter = std::next(declaration.rbegin()); letter != declaration.rend(); ++letter) {
        if (is_in_parameters && depth == 0 && *letter == '(') {
            is_in_parameters = false;
            kept += *letter;
        } else if (std::string_view(")>}").find(*letter) != std::string_view::npos) {
            ++depth;
        } else if (std::string_view("(<{").find(*letter) != std::string_view::npos) {
            --depth;
        } else if (depth == 0) {
            kept += *letter;
        }
    }
    return {kept.rbegin(), kept.rend()};
}

inline bool is_pointer_to_const(std::string_view type) {
    constexpr std::string_view kConst = " const";
    const std::size_t star = type.rfind('*');
    return star != type.npos && star >= kConst.size() &&
           type.substr(star - kConst.size(), kConst.size()) == kConst;
}

// nvcc puts one without linkage in a namespace whose name changes from build to build.
inline std::string variable_name(const std::string& symbol) {
    std::string name = demangled(symbol);
    const std::size_t separator = name.find("::");
    if (name.rfind("_INTERNAL_", 0) == 0 && separator != name.npos) {
        name.erase(0, separator + 2);
    }
    return (name.empty() ? symbol : name).substr(0, kLongestName);
}

inline Signature read_signature(const std::string& symbol) {
    const std::string declaration = demangled(symbol);
    const bool has_parameters = !declaration.empty() && declaration.back() == ')';
    const std::string brief = has_parameters ? outline(declaration) : "";
    const std::size_t opening = brief.find('(');
    if (opening == brief.npos) {
        return {symbol.substr(0, kLongestName), {}};
    }
    const std::size_t start = brief.rfind(' ', opening) + 1;
    Signature signature{brief.substr(start, std::min(opening - start, kLongestName)), {}};
    for (std::size_t end = opening; end != brief.npos && opening + 1 < brief.size();) {
        const std::size_t first = end + 1;
        end = brief.find(',', first);
        signature.points_to_const.push_back(is_pointer_to_const(brief.substr(first, end - first)));
    }
    signature.takes_nothing = signature.points_to_const.empty();
    return signature;
}

} // namespace hazard::kernels

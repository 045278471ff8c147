// read_layouts IMAGE [ROUNDS]: prints each kernel's parameters, then reads damaged copies of it.
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

#include "common/modules.cpp"
#include "recorder/cuda_hip/kernels/images.h"
#include "recorder/cuda_hip/kernels/signature.h"

using namespace hazard::kernels;

void print(const std::string& symbol, const Parameters& layout) {
    const Signature signature = read_signature(symbol);
    std::printf("%s", signature.name.c_str());
    for (std::size_t index = 0; index < layout.size(); ++index) {
        const bool reads =
            index < signature.points_to_const.size() && signature.points_to_const[index];
        std::printf(" %zu+%zu%s", layout[index].offset, layout[index].size, reads ? "r" : "");
    }
    std::puts("");
}

int main(int count, char** arguments) {
    std::stringstream file;
    file << std::ifstream(arguments[1]).rdbuf();
    const std::string bytes = file.str();
    for (const auto& [symbol, layout] : read_kernels(Image(bytes))) {
        print(symbol, layout);
    }
    std::mt19937 chance(1);
    for (int round = count > 2 ? std::stoi(arguments[2]) : 0; round > 0; --round) {
        std::string damaged =
            bytes.substr(0, round % 8 == 0 ? 1 + chance() % bytes.size() : bytes.npos);
        for (int change = 0; change < round % 32; ++change) {
            damaged[chance() % damaged.size()] = static_cast<char>(chance());
        }
        for (const auto& kernel : read_kernels(Image(damaged))) {
            read_signature(kernel.first);
        }
    }
}

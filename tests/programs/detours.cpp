// Detours functions that start in each way, and prints what became of them.
// With a file of code, it prints where each instruction starts instead.
#include <cstdio>

#include "common/detour.cpp"

using namespace hazard;

// Each that is called returns its argument plus one.
#define FUNCTIONS(F)                                                                               \
    F(plain, "endbr64; lea 1(%rdi), %rax; ret")                                                    \
    F(short_branch, "test %rdi, %rdi; je 1f; jmp add_one; 1: mov $1, %eax; ret")                   \
    F(long_branch, "test %edi, %edi; jne add_one_far; mov $1, %eax; ret")                          \
    F(tail_call, "jmp add_one")                                                                    \
    F(loads, "mov one(%rip), %rax; add %rdi, %rax; ret")                                           \
    F(compares, "cmpq $1, one(%rip); jne 1f; jmp add_one; 1: ud2")                                 \
    F(calls, "push %rbx; call checked_add_one; pop %rbx; ret")                                     \
    F(calls_pointer, "push %rbx; call *pointer(%rip); pop %rbx; ret")                              \
    F(padded, "jmp *%rsi")                                                                         \
    F(loops_back, "xor %eax, %eax; 1: inc %rax; cmp %rdi, %rax; jbe 1b; ret")                      \
    F(returns_early, "push %rbx; call *%rsi; pop %rbx; ret")                                       \
    F(unknown, "lea 1(%rdi), %rax; ret; .byte 0xd6")

#define DEFINE(name, code) ".balign 16; " #name ": " code "; " #name "_end:\n"
#define DECLARE(name, code) extern "C" const char name[], name##_end[];

// checked_add_one gives 0 unless it is to return into one of these functions, where it can unwind.
asm(R"(
.pushsection .data
one: .quad 1
pointer: .quad checked_add_one
.popsection
.pushsection .text
add_one_far: jmp add_one
checked_add_one:
    lea plain(%rip), %rax
    cmp %rax, (%rsp)
    jae add_one
    xor %eax, %eax
    ret
.balign 256
)" FUNCTIONS(DEFINE) R"(
unpadded: jmp *%rsi
unpadded_end:
add_one: lea 1(%rdi), %rax
    ret
.popsection
)");

FUNCTIONS(DECLARE)
DECLARE(unpadded, "")
DECLARE(add_one, "")

int hook_calls;

Word count_call(const Arguments& arguments, AnyFunction original) {
    ++hook_calls;
    return arguments.forward(original);
}

void try_detour(const char* start, const char* end, const Detour& detour) {
    const bool is_installed = install_detour({to_word(start), to_word(end)}, detour);
    bool is_right = true;
    hook_calls = 0;
    for (const Word number : {0, 41}) {
        const Arguments arguments{{number, to_word(add_one)}};
        is_right &= arguments.forward(reinterpret_cast<AnyFunction>(to_word(start))) == number + 1;
    }
    is_right &= hook_calls == (is_installed ? 2 : 0);
    std::printf("%s %s\n", detour.name, !is_right ? "wrong" : is_installed ? "hooked" : "refused");
}

void print_starts(const char* path) {
    static std::uint8_t code[1 << 22];
    const std::uint8_t* end = code + std::fread(code, 1, sizeof(code), std::fopen(path, "rb"));
    for (const std::uint8_t* next = code; next < end; next = MachineInstruction(next).end) {
        std::printf("%tx%s\n", next - code, MachineInstruction(next).is_known ? "" : "?");
    }
}

int main(int count, char** arguments) {
    if (count > 1) {
        print_starts(arguments[1]);
        return 0;
    }
#define TRY(name, code) try_detour(name, name##_end, HAZARD_DETOUR(name, count_call));
    FUNCTIONS(TRY)
    TRY(unpadded, "")
}

#include "recorder/cuda_hip/lookup/trampolines.h"

#define HAZARD_QUOTE(text) #text
#define HAZARD_TEXT_OF(macro) HAZARD_QUOTE(macro)

// clang-format off
#if defined(__x86_64__)

// The registers of the arguments are saved around the question. %rax counts a variadic call's.
asm(R"(
.macro hazard_enter index
    endbr64
    movl $\index, %r11d
    jmp hazard_reroute
.endm
.macro hazard_reroute_body
    subq $184, %rsp
    .cfi_adjust_cfa_offset 184
    .set .Lplace, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
        movq %\register, .Lplace(%rsp)
        .set .Lplace, .Lplace + 8
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        movups %xmm\number, 56 + 16 * \number(%rsp)
    .endr
    movl %r11d, %edi
    movq %rsp, %rsi
    movq 184(%rsp), %rdx
    call hazard_route
    movq %rax, %r11
    .set .Lplace, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
        movq .Lplace(%rsp), %\register
        .set .Lplace, .Lplace + 8
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        movups 56 + 16 * \number(%rsp), %xmm\number
    .endr
    addq $184, %rsp
    .cfi_adjust_cfa_offset -184
    jmp *%r11
.endm
)");

#elif defined(__aarch64__)

// Hint 34 is the landing pad for branch protection. x8 holds the address of a large result.
asm(R"(
.macro hazard_enter index
    hint 34
    mov x17, \index
    b hazard_reroute
.endm
.macro hazard_reroute_body
    sub sp, sp, 208
    .cfi_adjust_cfa_offset 208
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        str x\number, [sp, 8 * \number]
        str q\number, [sp, 80 + 16 * \number]
    .endr
    stp x8, x30, [sp, 64]
    .cfi_rel_offset x30, 72
    mov x0, x17
    mov x1, sp
    mov x2, x30
    bl hazard_route
    mov x17, x0
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        ldr x\number, [sp, 8 * \number]
        ldr q\number, [sp, 80 + 16 * \number]
    .endr
    ldp x8, x30, [sp, 64]
    .cfi_restore x30
    add sp, sp, 208
    .cfi_adjust_cfa_offset -208
    br x17
.endm
)");

#else
#error "hazard-trace records on x86-64 and aarch64 only"
#endif

asm(".set .Lcount, " HAZARD_TEXT_OF(HAZARD_TRAMPOLINES) "\n"
    ".set .Lsize, " HAZARD_TEXT_OF(HAZARD_TRAMPOLINE_SIZE) R"(
.pushsection .text
.balign .Lsize
.globl hazard_trampolines, dlsym
.hidden hazard_trampolines
.type dlsym, %function
hazard_trampolines:
    .cfi_startproc
    .set .Lindex, 0
    .rept .Lcount
        hazard_enter .Lindex
        .balign .Lsize
        .set .Lindex, .Lindex + 1
    .endr
dlsym:
    hazard_enter .Lcount
.size dlsym, . - dlsym
hazard_reroute:
    hazard_reroute_body
    .cfi_endproc
.popsection
)");
// clang-format on

// Blocks go through several lanes at once, each a chain of one-to-one steps. So a change within
// one lane's word always changes that lane, and no step waits for its neighbour.
#include "recorder/support/hash.h"

#if defined(__x86_64__) && !defined(HAZARD_TRACE_PLAIN_FINGERPRINTS)
#include <cpuid.h>
#include <immintrin.h>
#define HAZARD_HAS_AES
#endif

namespace hazard::lanes {
namespace {

constexpr std::size_t kLanes = 10;
constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kBlocksAhead = 4;

// Scattered blocks are what the processor cannot foresee.
template <class BlockAt> void prefetch(std::size_t index, std::size_t count, BlockAt block_at) {
    if (index + kBlocksAhead < count) {
        const char* block = block_at(index + kBlocksAhead);
        for (std::size_t offset = 0; offset < Fingerprint::kBlockSize; offset += kCacheLine) {
            __builtin_prefetch(block + offset);
        }
    }
}

template <class BlockAt>
void add_by_multiplying(Fingerprint& print, std::size_t count, BlockAt block_at) {
    std::uint64_t lanes[kLanes] = {};
    for (std::size_t index = 0; index < count; ++index) {
        prefetch(index, count, block_at);
        const char* block = block_at(index);
        for (std::size_t offset = 0; offset < Fingerprint::kBlockSize;) {
#pragma GCC unroll 10
            for (std::uint64_t& lane : lanes) {
                std::uint64_t word;
                std::memcpy(&word, block + offset, sizeof(word));
                lane = Fingerprint::mix((lane + 1) ^ word);
                offset += sizeof(word);
            }
        }
    }
    for (const std::uint64_t lane : lanes) {
        print.add(lane, lane);
    }
}

#ifdef HAZARD_HAS_AES
// One round of AES, with the data as its key, takes in 16 bytes in a single instruction.
template <class BlockAt>
[[gnu::target("aes")]] void add_by_aes(Fingerprint& print, std::size_t count, BlockAt block_at) {
    __m128i lanes[kLanes] = {};
    for (std::size_t index = 0; index < count; ++index) {
        prefetch(index, count, block_at);
        const auto* words = reinterpret_cast<const __m128i*>(block_at(index));
#pragma GCC unroll 20
        for (std::size_t word = 0; word < Fingerprint::kBlockSize / sizeof(*words); ++word) {
            __m128i& lane = lanes[word % kLanes];
            lane = _mm_aesenc_si128(lane, _mm_loadu_si128(words + word));
        }
    }
#pragma GCC unroll 10
    for (const __m128i& lane : lanes) {
        const __m128i stirred = _mm_aesenc_si128(_mm_aesenc_si128(lane, __m128i{}), __m128i{});
        print.add(static_cast<std::uint64_t>(stirred[0]), static_cast<std::uint64_t>(stirred[1]));
    }
}

bool ask_for_wide_aes() {
#ifdef HAZARD_TRACE_NARROW_FINGERPRINTS
    return false;
#endif
    __builtin_cpu_init();
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __builtin_cpu_supports("avx512f") && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_VAES) != 0;
}

// In a virtual machine the question takes microseconds.
bool has_wide_aes() {
    static const bool answer = ask_for_wide_aes();
    return answer;
}

// The same with four times the bytes in an instruction. Prefetching would only slow it down.
template <class BlockAt>
[[gnu::target("vaes,avx512f")]] void add_by_wide_aes(Fingerprint& print, std::size_t count,
                                                     BlockAt block_at) {
    __m512i lanes[Fingerprint::kBlockSize / sizeof(__m512i)] = {};
    for (std::size_t index = 0; index < count; ++index) {
        const char* bytes = block_at(index);
#pragma GCC unroll 5
        for (__m512i& lane : lanes) {
            lane = _mm512_aesenc_epi128(lane, _mm512_loadu_si512(bytes));
            bytes += sizeof(lane);
        }
    }
    __m512i all{};
#pragma GCC unroll 5
    for (const __m512i& lane : lanes) {
        all = _mm512_aesenc_epi128(_mm512_aesenc_epi128(all ^ lane, __m512i{}), __m512i{});
    }
    for (int word = 0; word < 8; word += 2) {
        print.add(static_cast<std::uint64_t>(all[word]), static_cast<std::uint64_t>(all[word + 1]));
    }
}
#endif

template <class BlockAt> void add(Fingerprint& print, std::size_t count, BlockAt block_at) {
#ifdef HAZARD_HAS_AES
    if (has_wide_aes()) {
        add_by_wide_aes(print, count, block_at);
        return;
    }
    if (__builtin_cpu_supports("aes")) {
        add_by_aes(print, count, block_at);
        return;
    }
#endif
    add_by_multiplying(print, count, block_at);
}

} // namespace
} // namespace hazard::lanes

namespace hazard {

void Fingerprint::add_adjacent_blocks(const char* bytes, std::size_t count) {
    lanes::add(*this, count, [bytes](std::size_t index) { return bytes + index * kBlockSize; });
}

void Fingerprint::add_blocks(const void* const* blocks, std::size_t count) {
    lanes::add(*this, count,
               [blocks](std::size_t index) { return static_cast<const char*>(blocks[index]); });
    add(count, count);
}

} // namespace hazard

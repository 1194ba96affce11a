// Vector instructions: which to use, and byte comparisons that give one bit for each byte, once for each set.
#pragma once

#include <string>
#include <vector>

#include "buffer.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace brewery {

enum class InstructionSet { Baseline, Avx2, Avx512 };

// The best set that this processor has. Tests may pick another from `instruction_sets`, which lists the best first.
extern InstructionSet instruction_set;
std::vector<std::string> instruction_sets();
void use_instruction_set(const std::string& name);

// Sixteen bytes, in the instructions that every processor of the family has.
using Bytes16 = signed char __attribute__((vector_size(16)));

inline Bytes16 repeat(char byte) { return Bytes16{} + static_cast<signed char>(byte); }

inline uint32_t bits_of(Bytes16 matches) {
#if defined(__SSE2__)
  return _mm_movemask_epi8(reinterpret_cast<__m128i>(matches));
#elif defined(__aarch64__)
  const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const uint8x16_t weighted = vandq_u8(reinterpret_cast<uint8x16_t>(matches), weights);
  return vaddv_u8(vget_low_u8(weighted)) | uint32_t{vaddv_u8(vget_high_u8(weighted))} << 8;
#else
  uint32_t bits = 0;
  for (int i = 0; i < 16; ++i) bits |= uint32_t{matches[i] != 0} << i;
  return bits;
#endif
}

// Each instruction set offers the same three operations on a block of 64 bytes. `below` compares signed bytes.
struct Baseline {
  static uint64_t equal(const char* block, char byte) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 16) bits |= uint64_t{bits_of(load<Bytes16>(block + i) == repeat(byte))} << i;
    return bits;
  }

  static uint64_t below(const char* block, char byte) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 16) bits |= uint64_t{bits_of(load<Bytes16>(block + i) < repeat(byte))} << i;
    return bits;
  }

  // Writes `base` plus the position of each set bit. Junk may follow, because a fixed count avoids a branch.
  static void list_bits(uint64_t bits, uint32_t base, uint32_t* out) {
    do {
      for (int i = 0; i < 8; ++i, bits &= bits - 1) *out++ = base + __builtin_ctzll(bits | 1ULL << 63);
    } while (bits);
  }
};

#if defined(__x86_64__)
#define BREWERY_AVX2 __attribute__((target("avx2,bmi,bmi2,fma,lzcnt,popcnt")))
#define BREWERY_AVX512 __attribute__((target("avx512bw,avx512vbmi2,bmi,popcnt")))

// For each byte, the places of its set bits, a byte each.
struct BitPlaces {
  constexpr BitPlaces() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 7; bit >= 0; --bit) of[byte] = byte >> bit & 1 ? of[byte] << 8 | bit : of[byte];
    }
  }
  uint64_t of[256] = {};
};
inline constexpr BitPlaces BIT_PLACES;

struct Avx2 {
  BREWERY_AVX2 static uint64_t equal(const char* block, char byte) {
    const auto* halves = reinterpret_cast<const __m256i*>(block);
    const __m256i wanted = _mm256_set1_epi8(byte);
    return join(_mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves), wanted)),
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_loadu_si256(halves + 1), wanted)));
  }

  BREWERY_AVX2 static uint64_t below(const char* block, char byte) {
    const auto* halves = reinterpret_cast<const __m256i*>(block);
    const __m256i bound = _mm256_set1_epi8(byte);
    return join(_mm256_movemask_epi8(_mm256_cmpgt_epi8(bound, _mm256_loadu_si256(halves))),
                _mm256_movemask_epi8(_mm256_cmpgt_epi8(bound, _mm256_loadu_si256(halves + 1))));
  }

  BREWERY_AVX2 static void list_bits(uint64_t bits, uint32_t base, uint32_t* out) {
    if (__builtin_popcountll(bits) <= 8) {
      for (int i = 0; i < 8; ++i, bits &= bits - 1) *out++ = base + _tzcnt_u64(bits);
      return;
    }
    __m256i bases = _mm256_set1_epi32(base);
    for (int i = 0; i < 8; ++i, bits >>= 8) {
      const __m256i places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(BIT_PLACES.of[bits & 255]));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_add_epi32(places, bases));
      out += __builtin_popcount(bits & 255);
      bases = _mm256_add_epi32(bases, _mm256_set1_epi32(8));
    }
  }

  static uint64_t join(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }
};

struct Avx512 {
  BREWERY_AVX512 static uint64_t equal(const char* block, char byte) {
    return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(block), _mm512_set1_epi8(byte));
  }

  BREWERY_AVX512 static uint64_t below(const char* block, char byte) {
    return _mm512_cmplt_epi8_mask(_mm512_loadu_si512(block), _mm512_set1_epi8(byte));
  }

  BREWERY_AVX512 static void list_bits(uint64_t bits, uint32_t base, uint32_t* out) {
    const __m512i ascending =
        _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130, 0x2f2e2d2c2b2a2928, 0x2726252423222120,
                         0x1f1e1d1c1b1a1918, 0x1716151413121110, 0x0f0e0d0c0b0a0908, 0x0706050403020100);
    __m128i places[4];
    _mm512_storeu_si512(places, _mm512_maskz_compress_epi8(bits, ascending));
    const int count = __builtin_popcountll(bits);
    for (int i = 0; i < 4 && (i < 2 || 16 * i < count); ++i) {
      const __m512i wide = _mm512_maskz_cvtepu8_epi32(0xffff, places[i]);
      _mm512_storeu_si512(out + 16 * i, _mm512_add_epi32(wide, _mm512_set1_epi32(base)));
    }
  }
};

// `flatten` inlines all that the function calls, and so compiles it anew for this instruction set.
template <typename Function>
BREWERY_AVX2 __attribute__((flatten)) auto with_avx2(Function function) {
  return function();
}
#endif

// Calls a function that is written once, in a copy that is compiled for the best vector instructions at hand.
template <typename Function>
auto vectorised(Function function) {
#if defined(__x86_64__)
  if (instruction_set != InstructionSet::Baseline) return with_avx2(function);
#endif
  return function();
}

}  // namespace brewery

// The peer for requantize: gemmlowp's AVX2 fixed-point functions, from Debian's libgemmlowp-dev.
#include <cstddef>
#include <cstdint>

#include <gemmlowp/fixedpoint/fixedpoint.h>

// The count must be a multiple of 32.
extern "C" void requantize(const std::int32_t* acc, std::int8_t* out, std::size_t count, std::int32_t multiplier,
                           int right_shift, std::int32_t zero_point) {
  const __m256i multipliers = _mm256_set1_epi32(multiplier), zero_points = _mm256_set1_epi32(zero_point);
  const __m256i packed_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const auto rescale = [&](std::size_t at) {
    const __m256i x = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(acc + at));
    const __m256i high = gemmlowp::SaturatingRoundingDoublingHighMul(x, multipliers);
    return _mm256_add_epi32(gemmlowp::RoundingDivideByPOT(high, right_shift), zero_points);
  };
  for (std::size_t at = 0; at < count; at += 32) {
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(rescale(at), rescale(at + 8)),
                                             _mm256_packs_epi32(rescale(at + 16), rescale(at + 24)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + at), _mm256_permutevar8x32_epi32(bytes, packed_order));
  }
}

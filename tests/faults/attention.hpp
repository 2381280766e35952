// One head of attention, with kernels in the style of FlashAttention.
#pragma once

#include <cstdint>

#include <gradcheck/op/op.hpp>

namespace gradcheck::testing::faults {

enum class AttentionFault : std::uint8_t {
  None,
  PadsWithZero,    ///< The keys that fill the last tile score 0, not minus infinity.
  KeepsMaskedRow,  ///< A query that sees no key gets weights of exp(-inf + inf).
  AlwaysCausal,    ///< The backward pass ignores the flag.
};

/// softmax(q k' / sqrt(d)) v for q, k and v of shape [tokens, d]. The attribute `padding` is the
/// number of last queries that see no key, and give zeros.
///
/// The kernels compute in f32, or f64 for f64. The backward takes its weights from the saved
/// logsumexp, and D = rowsum(dO * O) from the rounded output.
Op flash_attention(AttentionFault fault = AttentionFault::None);

/// The same with a fourth input of shape [d], which is added to every key and so changes nothing.
Op flash_attention_with_key_bias();

}  // namespace gradcheck::testing::faults

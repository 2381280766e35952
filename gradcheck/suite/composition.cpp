#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/suite/composition.hpp>

namespace gradcheck::detail {
namespace {

template <class T>
Evaluation<T> then(const Evaluation<T>& first, const Evaluation<T>& second, Index offset,
                   Index size, Index scratch) {
  if (!first || !second) return {};
  return [=](std::span<const T* const> inputs, T* results) {
    first(inputs, results);
    const T* const middle = results + offset;
    std::vector<T> last(scratch);
    second({&middle, 1}, last.data());
    std::copy_n(last.begin(), size, results + offset);
  };
}

}  // namespace

PreciseForward compose(const Signature& signature, const PreciseForward& forward,
                       const CheckContext::Followers& followers) {
  PreciseForward composed = forward;
  Index offset = 0;
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    const Slot& output = signature.outputs[i];
    if (const std::optional<Op>& op = followers.at(i)) {
      const Signature next(*op, DType::F64, {output.shape}, op->default_attrs());
      const std::optional<PreciseForward> follower = PreciseForward::of(next, Device::cpu());
      if (!follower || next.outputs.size() != 1 || next.outputs[0].shape != output.shape) {
        throw_error("{}: expected a reference, and one output of its input's shape", op->name());
      }
      const Index size = output.shape.size();
      composed.in_double =
          then(composed.in_double, follower->in_double, offset, size, follower->result_size);
      composed.in_real =
          then(composed.in_real, follower->in_real, offset, size, follower->result_size);
      composed.thread_safe = composed.thread_safe && follower->thread_safe;
    }
    offset += output.shape.size();
  }
  return composed;
}

}  // namespace gradcheck::detail

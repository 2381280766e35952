// Comparing a tensor with a file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <gradcheck/compare/comparison.hpp>

namespace gradcheck {

class Op;

/// The file is headerless row-major f32, .npy, or safetensors. Copies of a Diff share their
/// result(), and each `with_` gives one that has seen nothing yet. It is safe to use from several
/// threads.
class Diff {
 public:
  /// Close means |actual - expected| <= threshold.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Diff(std::string path, Number threshold)
      : Diff(std::move(path), Tolerance{.rtol = 0, .atol = static_cast<double>(threshold)}) {}
  explicit Diff(std::string path, const Tolerance& tolerance = {});

  /// Which tensor of a safetensors file. A file of one tensor can be read without.
  [[nodiscard]] Diff with_tensor(std::string name) const;
  /// Makes compare() record the file instead. Its verdict is then `skipped`.
  [[nodiscard]] Diff with_recording(bool is_recording = true) const;
  /// What the backward kernel of as_op() compares its gradient with.
  [[nodiscard]] Diff with_gradient(const Diff& gradient) const;

  /// Throws an Error if the file is missing or damaged, or has another number of elements.
  Comparison compare(const ConstTensorView& tensor) const;
  /// Writes the file, in the format that its name ends in, or else as f32. A safetensors file keeps
  /// its other tensors. Throws rather than replace a file that holds no tensor.
  void record(const ConstTensorView& tensor) const;

  /// Compares a Tensor or a view, and passes it on: `second(diff(first(x)))`.
  template <class T>
  T operator()(T&& tensor) const {
    compare(tensor);
    return std::forward<T>(tensor);
  }

  /// The first comparison that failed or threw, or else the last. `skipped` before there is one.
  Comparison result() const;
  Verdict verdict() const { return result().verdict; }

  /// The identity, whose forward kernel compares its input and whose backward kernel compares the
  /// gradient. A case of it fails if either differs.
  Op as_op(const std::vector<Device>& devices = {Device::cpu(), Device::cuda()}) const;

 private:
  struct Log;

  Diff fresh_copy() const;
  Comparison compare_unlogged(const ConstTensorView& tensor) const;

  std::string path_;
  Tolerance tolerance_;
  std::optional<std::string> tensor_;
  bool is_recording_ = false;
  std::shared_ptr<const Diff> gradient_;
  std::shared_ptr<Log> log_;
};

}  // namespace gradcheck

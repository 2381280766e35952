#include <mutex>

#include <gradcheck/compare/diff.hpp>
#include <gradcheck/compare/file_comparison.hpp>

namespace gradcheck {

struct Diff::Log {
  void add(const Comparison& comparison) {
    const std::scoped_lock lock(mutex);
    if (result.verdict <= Verdict::Pass) result = comparison;
  }

  std::mutex mutex;
  Comparison result{.description = "nothing was compared"};
};

Diff::Diff(std::string path, const Tolerance& tolerance)
    : path_(std::move(path)), tolerance_(tolerance), log_(std::make_shared<Log>()) {
  tolerance.require_valid();
}

Diff Diff::fresh_copy() const {
  Diff copy = *this;
  copy.log_ = std::make_shared<Log>();
  return copy;
}

Diff Diff::with_tensor(std::string name) const {
  Diff copy = fresh_copy();
  copy.tensor_ = std::move(name);
  return copy;
}

Diff Diff::with_recording(bool is_recording) const {
  Diff copy = fresh_copy();
  copy.is_recording_ = is_recording;
  if (gradient_)
    copy.gradient_ = std::make_shared<const Diff>(gradient_->with_recording(is_recording));
  return copy;
}

Diff Diff::with_gradient(const Diff& gradient) const {
  Diff copy = fresh_copy();
  copy.gradient_ = std::make_shared<const Diff>(gradient);
  return copy;
}

void Diff::record(const ConstTensorView& tensor) const {
  detail::record_tensor(path_, tensor_, tensor);
}

Comparison Diff::compare_unlogged(const ConstTensorView& tensor) const {
  if (is_recording_) {
    record(tensor);
    return {.name = path_, .description = "recorded, and not compared"};
  }
  return detail::compare_with_file(detail::StoredTensor::of(tensor),
                                   detail::TensorFile::open(path_), tensor_, tolerance_);
}

Comparison Diff::compare(const ConstTensorView& tensor) const {
  try {
    Comparison comparison = compare_unlogged(tensor);
    log_->add(comparison);
    return comparison;
  } catch (const Error& error) {
    log_->add({.verdict = Verdict::Error, .description = error.what()});
    throw;
  }
}

Comparison Diff::result() const {
  const std::scoped_lock lock(log_->mutex);
  return log_->result;
}

}  // namespace gradcheck

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>

#include <gradcheck/compare/decoder.hpp>
#include <gradcheck/compare/default_tolerance.hpp>
#include <gradcheck/compare/stored_comparison.hpp>
#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/random.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace detail {
namespace {

constexpr Index kBlock = 1024;  // Both sides stay in the first cache.
constexpr Index kJob = Index{1} << 20;
constexpr Index kMostSampled = 100'000;

template <class Number>
bool is_nan(const Number& value) {
  return std::isnan(std::real(value)) || std::isnan(std::imag(value));
}

// Empty if a double shows it well enough.
template <class Number>
std::string exact_text(const Number& value, StoredDType dtype) {
  if (is_integer(dtype)) return fmt::format("{:.0f}", std::real(value));
  if (dtype == DType::C128) return fmt::format("{}{:+}i", std::real(value), std::imag(value));
  if (dtype == DType::C64) return fmt::format("{:.9g}{:+.9g}i", std::real(value), std::imag(value));
  return "";
}

struct Tally {
  struct Ranked {
    double rank;
    Index position;
  };

  /// What an element has to beat to be listed.
  double least_rank() const { return std::ssize(worst) < Fault::kListed ? -1 : worst.back().rank; }

  void list(Ranked element) {
    if (element.rank <= least_rank()) return;
    worst.insert(std::ranges::upper_bound(worst, element.rank, std::greater(), &Ranked::rank),
                 element);
    if (std::ssize(worst) > Fault::kListed) worst.pop_back();
  }

  void merge(const Tally& later) {
    count += later.count;
    absolute = std::max(absolute, later.absolute);
    relative = std::max(relative, later.relative);
    for (const Ranked& element : later.worst) list(element);
  }

  Index count = 0;
  double absolute = 0;
  double relative = 0;
  std::vector<Ranked> worst;
};

template <class Number>
class Comparer {
 public:
  Comparer(const StoredTensor& actual, const StoredTensor& expected, const Tolerance& tolerance)
      : actual_{actual, decoder_of<Number>(actual.dtype)},
        expected_{expected, decoder_of<Number>(expected.dtype)},
        rtol_(*tolerance.rtol),
        atol_(*tolerance.atol),
        equal_nan_(tolerance.equal_nan),
        rank_floor_(atol_ == 0 && rtol_ == 0 ? 1 : atol_),
        nan_can_fail_(!tolerance.equal_nan && !is_integer(actual.dtype)) {}

  Comparison run() const {
    const Index size = actual_.tensor.shape.size();
    std::vector<Tally> tallies((size + kJob - 1) / kJob);
    parallel_for(std::ssize(tallies), thread_count(0), [&](Index job, int) {
      tallies[job] = tally_of(job * kJob, std::min(size, (job + 1) * kJob));
    });
    Tally all;
    for (const Tally& tally : tallies) all.merge(tally);

    Comparison comparison{.verdict = all.count > 0 ? Verdict::Fail : Verdict::Pass,
                          .size = size,
                          .count = all.count,
                          .largest_absolute_error = all.absolute,
                          .largest_relative_error = all.relative};
    for (const Tally::Ranked& each : all.worst)
      comparison.worst.push_back(element_at(each.position));
    if (all.count > 0) comparison.percentiles = percentiles();
    return comparison;
  }

 private:
  struct Side {
    Number at(Index position) const {
      std::vector<std::byte> scratch;
      Number value{};
      decode(tensor.elements(position, 1, scratch), 1, &value);
      return value;
    }

    const StoredTensor& tensor;
    Decoder<Number> decode;
  };

  double error_of(const Number& actual, const Number& expected) const {
    if (actual == expected || (equal_nan_ && is_nan(actual) && is_nan(expected))) return 0;
    const auto error = std::abs(actual - expected);
    return error <= DBL_MAX ? static_cast<double>(error) : HUGE_VAL;
  }

  static double magnitude(const Number& value) { return static_cast<double>(std::abs(value)); }
  static double ratio(double error, double unit) {
    return std::isinf(error) || unit == 0 ? HUGE_VAL : error / unit;
  }

  Tally tally_of(Index begin, Index end) const {
    Tally tally;
    std::vector<std::byte> actual_scratch;
    std::vector<std::byte> expected_scratch;
    std::vector<Number> actual(std::min(kBlock, end - begin));
    std::vector<Number> expected(actual.size());
    const StoredDType dtype = actual_.tensor.dtype;
    for (; begin < end; begin += kBlock) {
      const Index count = std::min(kBlock, end - begin);
      const std::byte* const ours = actual_.tensor.elements(begin, count, actual_scratch);
      const std::byte* const theirs = expected_.tensor.elements(begin, count, expected_scratch);
      const bool is_same = dtype == expected_.tensor.dtype &&
                           std::memcmp(ours, theirs, count * dtype.bits() / 8) == 0;
      if (is_same && !nan_can_fail_) continue;
      actual_.decode(ours, count, actual.data());
      if (is_same && !has_nan(actual.data(), count)) continue;
      expected_.decode(theirs, count, expected.data());
      if (only_counted(actual.data(), expected.data(), count, tally)) continue;
      for (Index i = 0; i < count; ++i) add(begin + i, actual[i], expected[i], tally);
    }
    return tally;
  }

  static bool has_nan(const Number* values, Index count) {
    double nans = 0;
#pragma omp simd reduction(+ : nans)
    for (Index i = 0; i < count; ++i) nans += is_nan(values[i]) ? 1.0 : 0.0;
    return nans > 0;
  }

  // Few blocks set a record or hold a NaN, and the others can be counted with vector instructions.
  bool only_counted(const Number* actual, const Number* expected, Index count, Tally& tally) const {
    if constexpr (!std::is_same_v<Number, double>) {
      return false;
    } else {
      const double rtol = rtol_;
      const double atol = atol_;
      const double floor = rank_floor_;
      const double absolute = std::min(tally.absolute, DBL_MAX);
      const double relative = tally.relative;
      const double least_rank = tally.least_rank();
      double wrong = 0;
      double notable = 0;
#pragma omp simd reduction(+ : wrong, notable)
      for (Index i = 0; i < count; ++i) {
        const double error = std::abs(actual[i] - expected[i]);
        const double size = std::abs(expected[i]);
        const double is_wrong = error > atol + rtol * size ? 1.0 : 0.0;
        wrong += is_wrong;
        notable += (error <= absolute ? 0.0 : 1.0) + (error > relative * size ? 1.0 : 0.0) +
                   (error > least_rank * (floor + rtol * size) ? is_wrong : 0.0);
      }
      if (notable == 0) tally.count += static_cast<Index>(wrong);
      return notable == 0;
    }
  }

  void add(Index position, const Number& actual, const Number& expected, Tally& tally) const {
    const double error = error_of(actual, expected);
    if (error == 0) return;
    const double size = magnitude(expected);
    tally.absolute = std::max(tally.absolute, error);
    tally.relative = std::max(tally.relative, ratio(error, size));
    if (std::isfinite(error) && error <= atol_ + rtol_ * size) return;
    ++tally.count;
    tally.list({ratio(error, rank_floor_ + rtol_ * size), position});
  }

  WrongElement element_at(Index position) const {
    const Number actual = actual_.at(position);
    const Number expected = expected_.at(position);
    return {actual_.tensor.shape.coordinates(position),
            static_cast<double>(std::real(actual)),
            static_cast<double>(std::real(expected)),
            ratio(error_of(actual, expected), atol_ + rtol_ * magnitude(expected)),
            exact_text(actual, actual_.tensor.dtype),
            exact_text(expected, expected_.tensor.dtype)};
  }

  std::map<int, double> percentiles() const {
    std::vector<double> errors;
    for (const Index position : even_sample(actual_.tensor.shape.size(), kMostSampled))
      errors.push_back(error_of(actual_.at(position), expected_.at(position)));
    const Index count = std::ssize(errors);
    std::map<int, double> found;
    for (const int percent : {50, 90, 99}) {
      const auto nearest = errors.begin() + (count * percent - 1) / 100;
      std::ranges::nth_element(errors, nearest);
      found[percent] = *nearest;
    }
    return found;
  }

  Side actual_;
  Side expected_;
  double rtol_;
  double atol_;
  bool equal_nan_;
  /// Elements rank by the budget that they use, and where there is none by their error.
  double rank_floor_;
  bool nan_can_fail_;
};

Comparison compare_values(const StoredTensor& actual, const StoredTensor& expected,
                          const Tolerance& tolerance) {
  const auto either = [&](const auto& holds) {
    return holds(actual.dtype) || holds(expected.dtype);
  };
  if (either([](StoredDType each) { return each == DType::C128 || each == DType::C64; }))
    return Comparer<std::complex<double>>(actual, expected, tolerance).run();
  if (either([](StoredDType each) { return each.bits() == 64 && is_integer(each); }))
    return Comparer<long double>(actual, expected, tolerance).run();
  return Comparer<double>(actual, expected, tolerance).run();
}

std::string description_of(const Comparison& comparison, std::string_view unit,
                           const Tolerance& tolerance) {
  std::vector<std::string> terms;
  if (tolerance.atol > 0) terms.push_back(fmt::format("atol {:g}", *tolerance.atol));
  if (tolerance.rtol > 0) terms.push_back(fmt::format("rtol {:g}", *tolerance.rtol));
  const std::string all = count_of(comparison.size, unit);
  const std::string limit = join(terms, " + ");
  if (comparison.passed()) return all + (terms.empty() ? " equal" : " within " + limit);
  return fmt::format("{} of {} {}", comparison.count, all,
                     terms.empty() ? "not equal" : "over " + limit);
}

// safetensors does not say how elements of 4 or 6 bits are packed.
StoredTensor as_bytes(const StoredTensor& tensor) {
  if (tensor.dtype.bits() >= 8) return tensor;
  return {DType::U8, {static_cast<Index>(byte_count(tensor.dtype, tensor.shape))}, tensor.data};
}

}  // namespace

Comparison compare_stored(const StoredTensor& actual, const StoredTensor& expected,
                          const Tolerance& tolerance) {
  tolerance.require_valid();
  const auto mismatch = [](std::string_view kind, const auto& wanted, const auto& got) {
    return Comparison{.verdict = Verdict::Fail,
                      .description = fmt::format("expected {} {}, got {}", kind, to_string(wanted),
                                                 to_string(got))};
  };
  if (actual.shape != expected.shape) return mismatch("shape", expected.shape, actual.shape);
  const bool is_packed = actual.dtype.bits() < 8 || expected.dtype.bits() < 8;
  if (is_packed && actual.dtype != expected.dtype)
    return mismatch("dtype", expected.dtype, actual.dtype);

  const bool has_integers = is_integer(actual.dtype) || is_integer(expected.dtype);
  const Tolerance used = is_packed || has_integers ? Tolerance{0, 0, tolerance.equal_nan}
                                                   : completed(tolerance, actual.dtype, expected);
  Comparison comparison = compare_values(as_bytes(actual), as_bytes(expected), used);
  comparison.description = description_of(comparison, is_packed ? "byte" : "element", used);
  if (!comparison && has_integers && (tolerance.rtol != 0 || tolerance.atol != 0))
    comparison.description += ", as integers must be";
  return comparison;
}

}  // namespace detail

void Tolerance::require_valid() const {
  for (const double value : {rtol.value_or(0), atol.value_or(0)}) {
    if (!std::isfinite(value) || value < 0)
      detail::throw_error("expected a finite tolerance of 0 or more, got {}", value);
  }
}

Comparison compare(const ConstTensorView& actual, const ConstTensorView& expected,
                   const Tolerance& tolerance) {
  using detail::StoredTensor;
  return detail::compare_stored(StoredTensor::of(actual), StoredTensor::of(expected), tolerance);
}

}  // namespace gradcheck

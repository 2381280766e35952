#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/buffer.hpp>
#include <gradcheck/engine/judge/diagnosis.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/truth/kinks.hpp>
#include <gradcheck/engine/truth/packing.hpp>
#include <gradcheck/engine/truth/slope_ranges.hpp>

namespace gradcheck::detail {
namespace {

// A pattern is not named if chance would give it more often than this.
constexpr double kChance = 0.04;

/// The end of an axis, or of the whole tensor.
struct Tail {
  bool contains(Index element) const { return element / stride % extent >= first; }
  /// The element inside it that has this one's other coordinates, and lies `part` of the way in.
  Index moved_in(Index element, double part) const {
    const Index index = first + static_cast<Index>(part * static_cast<double>(extent - first));
    return element + (index - element / stride % extent) * stride;
  }

  Index stride;
  Index extent;
  Index first;
  /// "from index 64 of axis 1".
  std::string text;
};

/// The smallest that the wrong elements keep to.
std::optional<Tail> tail_of(const Shape& shape, const std::vector<Index>& wrong) {
  if (wrong.size() < 2) return std::nullopt;
  double least_share = std::pow(kChance, 1 / static_cast<double>(wrong.size()));
  std::optional<Tail> place;
  const std::vector<Index> strides = shape.strides();
  for (int axis = 0; axis <= shape.rank(); ++axis) {
    const bool is_flat = axis == shape.rank();
    const Index extent = is_flat ? shape.size() : shape[axis];
    const auto index = [&](Index i) { return is_flat ? i : i / strides[axis] % extent; };
    const auto [first, last] = std::ranges::minmax(wrong, {}, index);
    const double share = static_cast<double>(extent - index(first)) / static_cast<double>(extent);
    // A small true value may be right by chance, so the very last need not be wrong.
    const bool reaches_end = 8 * (extent - 1 - index(last)) <= extent - index(first);
    const bool fills_rows =
        is_flat && place && (least_share - share) * static_cast<double>(extent) < 4;
    if (index(first) == 0 || !reaches_end || share >= least_share || fills_rows) continue;
    // A few elements that are right at the start of a fault must not pass for its edge.
    if (share > 0.9 && index(first) * (shape.size() / extent) < 8) continue;
    least_share = share;
    place = {is_flat ? 1 : strides[axis], extent, index(first),
             is_flat ? fmt::format("from element [{}] on", join(shape.coordinates(first), ", "))
                     : fmt::format("from index {} of axis {}", index(first), axis)};
  }
  return place;
}

struct Known {
  bool fits(double value) const { return std::abs(value - truth) <= allowed; }
  bool is_wrong() const { return !fits(kernel); }
  bool is_clear() const { return std::abs(truth) > 4 * allowed; }

  Index element;
  double kernel;
  double truth;
  double allowed;
  Index term_count;
};

class Diagnoser {
 public:
  Diagnoser(const Subject& subject, const Screening& screening, const Fault& fault)
      : subject_(subject),
        gradient_(subject.candidate.gradient),
        shape_(gradient_.shape()),
        fault_(fault),
        knows_every_fault_(screening.is_by_element()) {
    learn(screening.elements);
  }

  std::optional<Diagnosis> run() {
    if (subject_.executor()
            .reduce(shape_.size(), pass::FindNonzero{subject_.kernel.data()})
            .count == 0)
      return Diagnosis{Pattern::AllZero, "all zero"};
    if (!knows_every_fault_) {
      const Random random = subject_.random.stream("diagnosis");
      std::vector<Index> sample(8);
      for (Index k = 0; k < std::ssize(sample); ++k) sample[k] = random.below(shape_.size(), k);
      measure(sample);
    }
    for (const auto test : {&Diagnoser::scaled, &Diagnoser::transposed, &Diagnoser::overwritten,
                            &Diagnoser::narrower, &Diagnoser::tail}) {
      if (std::optional<Diagnosis> diagnosis = (this->*test)()) return diagnosis;
    }
    return std::nullopt;
  }

 private:
  void learn(const std::vector<Measured>& elements) {
    for (const Measured& measured : elements) {
      const Estimate& truth = measured.truth;
      if (truth.kink || !std::isfinite(truth.error)) continue;
      known_.push_back({measured.element, measured.kernel, truth.value,
                        subject_.budget(measured).failing + truth.error, truth.term_count});
    }
  }

  /// Tells whether any of them is wrong.
  bool measure(const std::vector<Index>& elements) {
    const Index before = std::ssize(known_);
    learn(measure_elements(subject_, elements, subject_.accuracy()));
    return std::any_of(known_.begin() + before, known_.end(),
                       [](const Known& known) { return known.is_wrong(); });
  }

  std::optional<Diagnosis> scaled() {
    // Where the wrong elements are all on kinks, the others have only their rounding to show.
    if (fault_.count > 0 && std::ranges::none_of(known_, &Known::is_wrong)) return std::nullopt;
    double cross = 0;
    double square = 0;
    for (const Known& known : known_) {
      cross += (known.kernel - known.truth) / known.allowed * (known.truth / known.allowed);
      square += std::pow(known.truth / known.allowed, 2);
    }
    const double slope = cross / square;
    double before = 0;
    double after = 0;
    for (const Known& known : known_) {
      const double error = (known.kernel - known.truth) / known.allowed;
      const double left = error - slope * known.truth / known.allowed;
      if (!(std::abs(left) <= std::max(1.0, std::abs(1 + slope)))) return std::nullopt;
      before += error * error;
      after += left * left;
    }
    if (std::ranges::count_if(known_, &Known::is_clear) < 2 || after >= before / 2)
      return std::nullopt;
    if (std::ranges::all_of(known_, [](const Known& known) { return known.fits(-known.kernel); }))
      return Diagnosis{Pattern::SignFlipped, "the sign is flipped"};
    return Diagnosis{Pattern::Scaled, "scaled by " + format_factor(slope)};
  }

  // The last two axes were written, or read, in the other order.
  std::optional<Diagnosis> transposed() {
    if (shape_.rank() < 2 || std::ranges::count_if(known_, &Known::is_wrong) < 2)
      return std::nullopt;
    const Index area = shape_[-2] * shape_[-1];
    for (const Index width : {shape_[-1], shape_[-2]}) {
      const auto fits_across = [&](const Known& known) {
        const Index i = known.element % area;
        return known.fits(gradient_.at(known.element - i + i % width * (area / width) + i / width));
      };
      if (std::ranges::all_of(known_, fits_across))
        return Diagnosis{Pattern::Transposed, "the last two axes are transposed"};
    }
    return std::nullopt;
  }

  // Each of the worst elements is just one of the terms that it should be the sum of.
  std::optional<Diagnosis> overwritten() {
    if (subject_.oracle.problem().forward.is_coarse()) return std::nullopt;
    const double tolerance = subject_.model.rule().unit + 0x1p-16;
    double chance = 1;
    // One term that dwarfs the rest is also what a formula gives that lacks a small part.
    bool has_rival = false;
    for (const WrongElement& wrong : fault_.worst) {
      const Index i = shape_.position(wrong.coordinates);
      const auto known = std::ranges::find(known_, i, &Known::element);
      if (known == known_.end() || known->term_count < 2 || known->kernel == 0) return std::nullopt;
      const double move = HostCoordinates(subject_.variable).unit_move(i);
      Displacement displacement = no_displacement(subject_);
      displacement[subject_.input][i] = move;
      const SlopeRanges slopes(subject_.oracle, displacement, subject_.survey.noise);
      Index alike = 0;
      bool is_a_term = false;
      Index rivals = 0;
      for (const Index j : subject_.blocks.outputs_of(subject_.blocks.block_of_element(i))) {
        const double ratio = slopes.of_output(j).highest / move / known->kernel;
        is_a_term = is_a_term || std::abs(ratio - 1) <= tolerance;
        rivals += std::abs(ratio) > 0.25 ? 1 : 0;
        if (ratio > 0.5 && ratio < 2) ++alike;
      }
      if (!is_a_term) return std::nullopt;
      chance *= std::min(1.0, 2 * tolerance * static_cast<double>(alike));
      has_rival = has_rival || rivals > 1;
      if (has_rival && chance < kChance * kChance) break;
    }
    if (chance > kChance || !has_rival) return std::nullopt;
    return Diagnosis{Pattern::Overwritten,
                     "overwritten where it should accumulate: a wrong element is one of its terms, "
                     "not their sum"};
  }

  std::optional<Diagnosis> narrower() {
    const BudgetRule& rule = subject_.model.rule();
    const Index wrong = std::ranges::count_if(known_, &Known::is_wrong);
    if (rule.is_fixed || wrong < 3 || 2 * wrong < std::ranges::count_if(known_, &Known::is_clear))
      return std::nullopt;
    // Rounding errs both ways.
    const Index above = std::ranges::count_if(
        known_, [](const Known& k) { return k.is_wrong() && (k.kernel - k.truth) * k.truth > 0; });
    if (8 * std::min(above, wrong - above) < wrong) return std::nullopt;
    double largest = 0;
    for (const Known& known : known_)
      largest = std::max(largest, std::abs(known.kernel - known.truth) /
                                      std::max(std::abs(known.truth), rule.typical));
    for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
      const double unit = float_format(dtype).unit_roundoff;
      if (unit > rule.unit && largest > unit / 8 &&
          largest <= (dtype == DType::F32 ? kPolicy.wide_budget : 4) * unit) {
        const bool is_rounded = std::ranges::all_of(known_, [&](const Known& known) {
          return round_to(dtype, known.kernel) == known.kernel;
        });
        return Diagnosis{
            Pattern::NarrowerDType,
            fmt::format("{} {}",
                        is_rounded ? "right, but only as accurate as"
                                   : "the errors are as large as if a step were computed in",
                        dtype == DType::F16 ? "f16 or tf32" : to_string(dtype))};
      }
    }
    return std::nullopt;
  }

  std::optional<Diagnosis> tail() {
    if (!knows_every_fault_ && !fault_.worst.empty()) bisect_from(fault_.worst.front());
    std::vector<Index> wrong;
    for (const Known& known : known_) {
      if (known.is_wrong()) wrong.push_back(known.element);
    }
    std::ranges::sort(wrong);
    wrong.erase(std::unique(wrong.begin(), wrong.end()), wrong.end());
    const std::optional<Tail> place = tail_of(shape_, wrong);
    if (!place || !is_mostly_wrong(*place)) return std::nullopt;
    return Diagnosis{Pattern::WrongFromIndex, "wrong only " + place->text};
  }

  // Scattered faults also begin somewhere.
  bool is_mostly_wrong(const Tail& tail) {
    if (!knows_every_fault_) {
      const Random random = subject_.random.stream("tail");
      std::vector<Index> sample(8);
      for (Index k = 0; k < std::ssize(sample); ++k)
        sample[k] = tail.moved_in(random.below(shape_.size(), k), random.uniform(~k));
      known_.clear();
      measure(sample);
    }
    Index balance = 0;
    for (const Known& known : known_) {
      if (tail.contains(known.element)) balance += known.is_wrong() ? 1 : known.is_clear() ? -1 : 0;
    }
    return balance > 0;
  }

  // Along each axis whose end is wrong too, looks for the first wrong index.
  void bisect_from(const WrongElement& start) {
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      const auto is_wrong_at = [&](Index index) {
        return measure({shape_.position(start.coordinates) +
                        (index - start.coordinates[axis]) * shape_.strides()[axis]});
      };
      if (!is_wrong_at(shape_[axis] - 1) || is_wrong_at(0)) continue;
      for (Index right = 0, wrong = start.coordinates[axis]; wrong - right > 1;) {
        const Index middle = (right + wrong) / 2;
        (is_wrong_at(middle) ? wrong : right) = middle;
      }
    }
  }

  const Subject& subject_;
  const Tensor& gradient_;
  const Shape& shape_;
  const Fault& fault_;
  bool knows_every_fault_;
  std::vector<Known> known_;
};

}  // namespace

std::optional<Diagnosis> diagnose(const Subject& subject, const Screening& screening,
                                  const Fault& fault) {
  // The verdict stands, whatever becomes of these measurements.
  try {
    return Diagnoser(subject, screening, fault).run();
  } catch (const Undecidable&) {
    return std::nullopt;
  } catch (const WrongBlocks&) {
    return std::nullopt;
  }
}

std::optional<Diagnosis> diagnose_non_finite(const Tensor& gradient,
                                             const std::vector<Index>& positions) {
  const std::optional<Tail> place = tail_of(gradient.shape(), positions);
  if (std::ranges::all_of(positions, [&](Index i) { return is_poison(gradient, i); }))
    return Diagnosis{Pattern::NeverWritten,
                     place ? "never written " + place->text : "never written"};
  if (!place) return std::nullopt;
  return Diagnosis{Pattern::WrongFromIndex, "wrong only " + place->text};
}

}  // namespace gradcheck::detail

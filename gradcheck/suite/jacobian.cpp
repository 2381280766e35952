// The op has a row of parameters for each residual, and each residual reads its own row. So the
// gradient of their weighted sum is the Jacobian, row by row, and each entry is judged by itself.
#include <algorithm>
#include <cmath>
#include <memory>

#include <Eigen/Core>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/jacobian.hpp>

namespace gradcheck {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;

/// A parameter block, in the coordinates that the op moves: its own, or those of the tangent space.
class Block {
 public:
  Block(const ParameterBlock& given, Index residual_count)
      : values_(Eigen::Map<const Vector>(given.values.data(), std::ssize(given.values))),
        manifold_(given.manifold) {
    if (manifold_ && (!manifold_->plus || manifold_->tangent_size < 0))
      throw Error("a manifold needs a plus operation, and a tangent size of at least 0");
    const Index columns = has_ambient_columns() ? values_.size() : size();
    written_ = Matrix::Constant(residual_count, columns, NAN);
  }

  Index size() const { return manifold_ ? manifold_->tangent_size : values_.size(); }
  Vector origin() const { return manifold_ ? Vector::Zero(size()) : values_; }
  const double* values() const { return values_.data(); }
  double* buffer() { return written_.data(); }
  const Matrix& claim() const { return claim_; }

  /// Once the buffer is written.
  void settle() { claim_ = has_ambient_columns() ? written_ * plus_jacobian() : written_; }

  Vector parameters_at(const double* coordinates) const {
    if (!manifold_) return Eigen::Map<const Vector>(coordinates, size());
    Vector moved = Vector::Constant(values_.size(), NAN);
    manifold_->plus(values_.data(), coordinates, moved.data());
    return moved;
  }

  /// What to add to a residual, so that its slopes have the same error from the differences of
  /// `plus` as the claim has.
  double correction(Index row, const double* coordinates, const Vector& parameters) const {
    if (!has_ambient_columns() || manifold_->plus_jacobian) return 0;
    const double sum = claim_.row(row).dot(Eigen::Map<const Vector>(coordinates, size())) -
                       written_.row(row).dot(parameters - values_);
    return std::isfinite(sum) ? sum : 0;
  }

 private:
  bool has_ambient_columns() const { return manifold_ && !manifold_->has_tangent_columns; }

  Matrix plus_jacobian() const {
    constexpr double kStep = 0x1p-17;
    Matrix slopes = Matrix::Constant(values_.size(), size(), NAN);
    if (manifold_->plus_jacobian) {
      manifold_->plus_jacobian(values_.data(), slopes.data());
      return slopes;
    }
    for (Index k = 0; k < size(); ++k) {
      const Vector ahead = kStep * Vector::Unit(size(), k);
      const Vector behind = -ahead;
      slopes.col(k) = (parameters_at(ahead.data()) - parameters_at(behind.data())) / (2 * kStep);
    }
    return slopes;
  }

  Vector values_;
  std::optional<Manifold> manifold_;
  Matrix written_;
  Matrix claim_;
};

class Rows {
 public:
  Rows(ResidualFunction function, Index count, const std::vector<ParameterBlock>& given)
      : function_(std::move(function)), count_(count) {
    if (count < 1 || given.empty() || !function_)
      throw Error("expected a function, at least one residual and at least one parameter block");
    for (const ParameterBlock& block : given) blocks_.emplace_back(block, count);
    std::vector<double*> jacobians(blocks_.size());
    std::ranges::transform(blocks_, jacobians.begin(), &Block::buffer);
    residuals_.setConstant(count, NAN);
    if (!function_(parameters().data(), residuals_.data(), jacobians.data()))
      throw Error("the function returns false at the given parameters");
    for (Block& block : blocks_) block.settle();
  }

  const std::vector<Block>& blocks() const { return blocks_; }

  /// Powers of two that make the rows alike in size, so that a heavy one hides no other's fault.
  /// A row that does not move gets the least.
  std::vector<double> weights() const {
    const Vector slopes = steepest_secants();
    const double steepest = slopes.maxCoeff() > 0 ? slopes.maxCoeff() : 1;
    std::vector<double> weights;
    for (const double slope : slopes)
      weights.push_back(std::ldexp(1, -std::ilogb(std::isnormal(slope) ? slope : steepest)));
    return weights;
  }

  void forward(const ForwardCall& call) const {
    std::vector<Vector> held(blocks_.size());
    std::vector<const double*> pointers(blocks_.size());
    Vector residuals(count_);
    for (Index row = 0; row < count_; ++row) {
      double correction = 0;
      bool has_moved = row == 0;
      for (int k = 0; k < std::ssize(blocks_); ++k) {
        const double* const coordinates = call.input<double>(k) + row * blocks_[k].size();
        Vector own = blocks_[k].parameters_at(coordinates);
        correction += blocks_[k].correction(row, coordinates, own);
        has_moved = has_moved || own != held[k];
        held[k] = std::move(own);
        pointers[k] = held[k].data();
      }
      if (has_moved && !function_(pointers.data(), residuals.setConstant(NAN).data(), nullptr))
        residuals.setConstant(NAN);
      call.output<double>(0)[row] = residuals[row] + correction;
    }
  }

  void backward(const BackwardCall& call) const {
    const Eigen::Map<const Vector> upstream(call.upstream<double>(0), count_);
    for (int k = 0; k < std::ssize(blocks_); ++k) {
      Eigen::Map<Matrix>(call.gradient<double>(k), count_, blocks_[k].size()) =
          upstream.asDiagonal() * blocks_[k].claim();
    }
  }

 private:
  // Over a step long enough that a residual at its minimum moves by more than its rounding.
  Vector steepest_secants() const {
    constexpr double kStep = 0x1p-8;
    Vector slopes = Vector::Zero(count_);
    Vector moved(count_);
    for (std::size_t k = 0; k < blocks_.size(); ++k) {
      std::vector<const double*> pointers = parameters();
      for (Index i = 0; i < 2 * blocks_[k].size(); ++i) {
        Vector coordinates = blocks_[k].origin();
        const double step = kStep * std::max(std::abs(coordinates[i / 2]), 1.0);
        coordinates[i / 2] += i % 2 == 0 ? step : -step;
        const Vector own = blocks_[k].parameters_at(coordinates.data());
        pointers[k] = own.data();
        if (function_(pointers.data(), moved.data(), nullptr) && moved.allFinite())
          slopes = slopes.cwiseMax((moved - residuals_).cwiseAbs() / step);
      }
    }
    return slopes;
  }

  std::vector<const double*> parameters() const {
    std::vector<const double*> pointers(blocks_.size());
    std::ranges::transform(blocks_, pointers.begin(), &Block::values);
    return pointers;
  }

  ResidualFunction function_;
  Index count_;
  std::vector<Block> blocks_;
  Vector residuals_;
};

// A drawn input gets no varied twin, at which the Jacobian would be another.
Domain each_row_at(const Vector& origin, Index rows) {
  const Vector values = origin.replicate(rows, 1);
  return Domain::custom(
      [values](const Draw&) { return std::vector<double>(values.begin(), values.end()); });
}

}  // namespace

GradientTestCase jacobian_case(const std::string& name, const ResidualFunction& function,
                               Index residual_count, const std::vector<ParameterBlock>& blocks) {
  const auto rows = detail::naming(
      name, [&] { return std::make_shared<const Rows>(function, residual_count, blocks); });
  Op op(name);
  std::vector<Shape> shapes;
  for (const Block& block : rows->blocks()) {
    op = op.with_input(fmt::format("block {}", shapes.size()),
                       each_row_at(block.origin(), residual_count));
    shapes.push_back({residual_count, block.size()});
  }
  op = op.with_output("residuals")
           .with_shape_rule(
               [=](const auto&, const auto&) { return std::vector{Shape{residual_count}}; })
           .with_forward(DType::F64, Device::cpu(),
                         [rows](const auto& call) { rows->forward(call); })
           .with_backward(DType::F64, Device::cpu(),
                          [rows](const auto& call) { rows->backward(call); });
  op = detail::OpDefinition::changed(op, [](auto& each) { each.gives_jacobians = true; });
  return GradientTestCase(op, DType::F64, shapes)
      .with_upstream(Tensor(DType::F64, {residual_count}, rows->weights()))
      .with_only_properties({GradientProperty::NumericalConsistency});
}

void detail::word_for_jacobian(Result& result, const Tensor& weights) {
  result.replay.clear();
  for (PropertyResult& property : result.properties) {
    for (Fault& fault : property.faults) {
      if (fault.quantity != "gradient") continue;
      fault.quantity = "Jacobian";
      for (auto& element : fault.worst) {
        element.actual /= weights.at(element.coordinates.at(0));
        element.expected /= weights.at(element.coordinates.at(0));
      }
      if (fault.worst.empty()) continue;
      const std::vector<Index>& place = fault.worst.front().coordinates;
      fault.description +=
          fmt::format(", the worst in row {}, column {}", place.at(0), place.at(1));
    }
  }
}

}  // namespace gradcheck

#include <algorithm>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/signature.hpp>
#include <gradcheck/suite/case_queue.hpp>
#include <gradcheck/suite/validator.hpp>

namespace gradcheck {
namespace {

bool fits(const Op& op, const std::vector<Shape>& shapes) {
  try {
    return !detail::Signature(op, DType::F32, shapes, op.default_attrs()).outputs.empty();
  } catch (const std::exception&) {
    return false;
  }
}

std::vector<Example> examples_of(const Op& op) {
  std::vector<Example> examples = op.examples();
  if (!examples.empty()) return examples;
  // Odd extents, past a vector register's width, reach a kernel's remainder loops.
  for (const Shape& shape : {Shape{}, Shape{67}, Shape{5, 37}}) {
    const std::vector<Shape> shapes(op.input_names().size(), shape);
    if (fits(op, shapes)) examples.push_back({shapes, {}});
  }
  if (examples.empty()) {
    detail::throw_error(
        "{}: no shapes to check it with; give it some with with_example(), or pass --shapes",
        op.name());
  }
  return examples;
}

template <class Items>
Items without_repeats(const Items& items) {
  Items kept;
  for (const auto& item : items) {
    if (std::ranges::count(kept, item) == 0) kept.push_back(item);
  }
  return kept;
}

}  // namespace

GradientValidator::GradientValidator(Registry registry) : registry_(std::move(registry)) {}

GradientValidator GradientValidator::with_dtypes(const std::vector<DType>& dtypes) const {
  GradientValidator copy = *this;
  copy.dtypes_ = without_repeats(dtypes);
  return copy;
}

GradientValidator GradientValidator::with_devices(const std::vector<Device>& devices) const {
  GradientValidator copy = *this;
  copy.devices_ = without_repeats(devices);
  return copy;
}

GradientValidator GradientValidator::with_shapes(std::vector<Shape> input_shapes) const {
  GradientValidator copy = *this;
  copy.shapes_.push_back({std::move(input_shapes), {}});
  return copy;
}

GradientValidator GradientValidator::with_inputs_file(std::string path) const {
  GradientValidator copy = *this;
  copy.inputs_file_ = std::move(path);
  return copy;
}

GradientValidator GradientValidator::with_attr(const std::string& name, AttrValue value) const {
  std::set<std::string> known;
  for (const std::string& op : registry_.op_names()) {
    for (const auto& attr : registry_.op(op).default_attrs()) known.insert(attr.first);
  }
  if (!known.contains(name))
    throw Error(detail::unknown_name("attribute", name, {known.begin(), known.end()}));
  GradientValidator copy = *this;
  copy.attrs_.set(name, std::move(value));
  return copy;
}

GradientValidator GradientValidator::with_property(GradientProperty property) const {
  GradientValidator copy = *this;
  copy.properties_.push_back(std::move(property));
  return copy;
}

GradientValidator GradientValidator::with_seed(std::uint64_t seed) const {
  GradientValidator copy = *this;
  copy.seed_ = seed;
  return copy;
}

GradientValidator GradientValidator::with_config(const GradientCheckConfig& config) const {
  config.require_valid();
  GradientValidator copy = *this;
  copy.config_ = config;
  return copy;
}

GradientValidator GradientValidator::with_config(const std::string& op,
                                                 const GradientCheckConfig& config) const {
  config.require_valid();
  GradientValidator copy = *this;
  copy.op_configs_[registry_.op(op).name()] = config;
  return copy;
}

const GradientCheckConfig& GradientValidator::config(std::string_view op) const {
  const auto found = op_configs_.find(op);
  return found == op_configs_.end() ? config_ : found->second;
}

std::vector<GradientTestCase> GradientValidator::plain_cases(const Op& op) const {
  if (inputs_file_ && !shapes_.empty())
    throw Error("expected either shapes or a file of inputs, got both");
  Attrs attrs;
  for (const auto& [name, value] : attrs_) {
    if (op.default_attrs().contains(name)) attrs.set(name, value);
  }
  if (inputs_file_ && dtypes_.empty())
    return {GradientTestCase::from_file(op, *inputs_file_, std::nullopt, attrs)};
  std::vector<DType> dtypes = dtypes_.empty() ? op.dtypes() : dtypes_;
  if (dtypes.empty()) dtypes = {DType::F32};  // To report the op as skipped.
  std::vector<GradientTestCase> cases;
  for (const DType dtype : dtypes) {
    if (inputs_file_) {
      cases.push_back(GradientTestCase::from_file(op, *inputs_file_, dtype, attrs));
      continue;
    }
    for (const Example& example : shapes_.empty() ? examples_of(op) : shapes_) {
      cases.push_back(
          GradientTestCase(op, dtype, example.shapes).with_attrs(example.attrs).with_attrs(attrs));
    }
  }
  return cases;
}

std::vector<GradientTestCase> GradientValidator::generate_test_cases(std::string_view op) const {
  std::vector<GradientTestCase> cases;
  std::vector<std::string> seen;
  for (GradientTestCase test_case : plain_cases(registry_.op(op))) {
    // Examples that differ only in an attribute that is set here become one case.
    if (std::ranges::count(seen, to_string(test_case)) > 0) continue;
    seen.push_back(to_string(test_case));
    for (const GradientProperty& property : properties_)
      test_case = test_case.with_property(property);
    test_case = test_case.with_seed(seed_).with_config(config(op));
    if (devices_.empty()) cases.push_back(test_case);
    for (const Device device : devices_) cases.push_back(test_case.with_device(device));
  }
  return cases;
}

Result GradientValidator::validate(const GradientTestCase& test_case) const {
  if (test_case.config() != GradientCheckConfig()) return test_case.run();
  return test_case.with_config(config(test_case.operation().name())).run();
}

std::vector<Result> GradientValidator::validate_op(std::string_view op) const {
  return detail::run_cases(generate_test_cases(op));
}

std::vector<Result> GradientValidator::validate_all() const {
  std::vector<GradientTestCase> cases;
  for (const std::string& op : registry_.op_names()) {
    if (registry_.op(op).is_differentiable())
      std::ranges::move(generate_test_cases(op), std::back_inserter(cases));
  }
  return detail::run_cases(cases);
}

}  // namespace gradcheck

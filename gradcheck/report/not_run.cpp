#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/report/not_run.hpp>

namespace gradcheck::detail {
namespace {

/// Takes the results of cases or of properties.
class Skips {
 public:
  template <class Outcome>
  void add(const Outcome& outcome) {
    has_run_ = has_run_ || outcome.verdict != Verdict::Skipped;
    if (why_.empty()) why_ = outcome.message;
  }
  void report_to(Report& report, std::string_view name) const {
    if (!has_run_ && !why_.empty()) add_not_run(report, name, why_);
  }

 private:
  bool has_run_ = false;
  std::string why_;
};

bool has_kernel(const Op& op, DType dtype, Device device) {
  return op.backward(dtype, device) || op.jvp(dtype, device);
}

}  // namespace

void add_not_run(Report& report, const std::string& sentence) {
  if (std::ranges::count(report.not_run, sentence) == 0) report.not_run.push_back(sentence);
}

void add_not_run(Report& report, std::string_view name, std::string_view why) {
  add_not_run(report, as_stored(fmt::format("{} was named, and did not run: {}", name, why)));
}

void find_devices_not_run(Report& report, const std::vector<Op>& ops) {
  const std::vector<DType>& dtypes = report.selection.dtypes;
  for (const Device device : report.selection.devices) {
    const auto is_for_it = [&](const Op& op) {
      return std::ranges::any_of(dtypes.empty() ? op.dtypes() : dtypes,
                                 [&](DType dtype) { return has_kernel(op, dtype, device); });
    };
    if (std::ranges::none_of(ops, is_for_it)) {
      const auto why =
          ops.empty() ? std::nullopt : OpDefinition::of(ops[0]).why_unavailable(device);
      add_not_run(report, to_string(device), why.value_or("no op of the run has a kernel there"));
    }
    Skips skips;
    for (const Result& result : report.cases) {
      if (result.device != device) continue;
      const auto op = std::ranges::find(ops, result.op, &Op::name);
      if (op != ops.end() && op->is_differentiable() && has_kernel(*op, result.dtype, device))
        skips.add(result);
    }
    skips.report_to(report, to_string(device));
  }
}

void find_names_not_run(Report& report) {
  if (report.is_partial || report.shard.value_or(Shard()).count > 1) return;
  for (const std::string& name : report.selection.named_ops) {
    Skips skips;
    for (const Result& result : report.cases) {
      if (result.op == name) skips.add(result);
    }
    skips.report_to(report, name);
  }
  for (const std::string& name : report.selection.named_properties) {
    Skips skips;
    for (const Result& result : report.cases) {
      for (const PropertyResult& property : result.properties) {
        if (property.name == name) skips.add(property);
      }
      // A fuzzed kernel lists only the properties that never ran.
      if (result.fuzz && std::ranges::count(result.properties, name, &PropertyResult::name) == 0 &&
          result.fuzz->cases > 0)
        skips.add(result);
    }
    skips.report_to(report, name);
  }
}

}  // namespace gradcheck::detail

#include <algorithm>
#include <array>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/coverage.hpp>
#include <gradcheck/report/json_values.hpp>

namespace gradcheck::detail {
namespace {

struct Label {
  std::string_view mark;
  std::string_view name;
  std::string_view meaning;
};

// In the order of Support.
constexpr std::array kLabels{
    Label{"ok", "implemented", "a kernel, and all its checks passed"},
    Label{"PART", "partial", "a kernel, but some check did not pass"},
    Label{"?", "unchecked", "a kernel, but its checks could not run"},
    Label{"-", "missing", "no kernel"},
    Label{"n/a", "not_applicable", "not differentiable, or takes no complex numbers"}};
constexpr std::size_t kColumnWidth = 5;
// So that a header is in sight on any screen of the table.
constexpr std::size_t kRowsPerHeader = 25;

const Label& label_of(Support support) { return kLabels.at(static_cast<std::size_t>(support)); }

struct Cell {
  const Op* op;
  DType dtype;
  Device device;
  Support support;
  std::vector<const Result*> not_passed{};
};

/// By op, then by device, then by dtype.
std::vector<Cell> cells_of(const CoverageScope& scope, const std::vector<Result>& results) {
  std::vector<Cell> cells;
  for (const Op& op : scope.ops) {
    for (const Device device : scope.devices) {
      for (const DType dtype : scope.dtypes) {
        Cell cell{&op, dtype, device, declared_support(op, dtype, device)};
        bool any_ran = false;
        for (const Result& result : results) {
          if (result.dtype != dtype || result.device != device || result.op != op.name()) continue;
          any_ran = any_ran || result.verdict != Verdict::Skipped;
          if (!result.passed()) cell.not_passed.push_back(&result);
        }
        if (any_ran)
          cell.support = cell.not_passed.empty() ? Support::Implemented : Support::Partial;
        cells.push_back(std::move(cell));
      }
    }
  }
  return cells;
}

/// "Linearity: fail, ChainRule: inconclusive", or the verdict and why the case did not run.
std::string properties_at_fault(const Result& result) {
  std::vector<std::string> findings;
  for (const PropertyResult& property : result.properties) {
    if (property.verdict > Verdict::Pass)
      findings.push_back(property.name + ": " + to_string(property.verdict));
  }
  return findings.empty() ? to_string(result.verdict) + ": " + result.message
                          : join(findings, ", ");
}

/// Empty unless the cell is partial or unchecked.
std::string reason_of(const Cell& cell) {
  if (cell.not_passed.empty()) return "";
  if (cell.support == Support::Unchecked) return cell.not_passed.front()->message;
  return join(cell.not_passed, "; ", [](const Result* result) {
    return result->id + ": " + properties_at_fault(*result);
  });
}

std::string table_of(const CoverageScope& scope, const std::vector<Cell>& cells) {
  std::size_t name_width = 0;
  for (const Op& op : scope.ops) name_width = std::max(name_width, op.name().size());
  const std::size_t dtypes = scope.dtypes.size();
  std::size_t width = kColumnWidth;
  for (const DType dtype : scope.dtypes) width = std::max(width, to_string(dtype).size() + 1);
  const auto line = [&](std::string_view name, const auto& text_of_column) {
    std::string text = fmt::format("{:<{}}", name, name_width);
    for (std::size_t device = 0; device < scope.devices.size(); ++device) {
      std::string group;
      for (std::size_t dtype = 0; dtype < dtypes; ++dtype)
        group += fmt::format("{:<{}}", text_of_column(device, dtype), width);
      // A device's name may be wider than its one column.
      text += fmt::format("  | {:<{}}", group.erase(group.find_last_not_of(' ') + 1),
                          std::max(dtypes * width - 1, to_string(scope.devices[device]).size()));
    }
    return text.erase(text.find_last_not_of(' ') + 1) + "\n";
  };
  const std::string header =
      "\n" +
      line("",
           [&](std::size_t device, std::size_t dtype) {
             return dtype == 0 ? to_string(scope.devices[device]) : "";
           }) +
      line("", [&](std::size_t, std::size_t dtype) { return to_string(scope.dtypes[dtype]); });

  std::string table;
  for (std::size_t op = 0; op < scope.ops.size(); ++op) {
    if (op % kRowsPerHeader == 0) table += header;
    table += line(scope.ops[op].name(), [&](std::size_t device, std::size_t dtype) {
      return label_of(cells[(op * scope.devices.size() + device) * dtypes + dtype].support).mark;
    });
  }
  return table;
}

std::string legend_of(const std::vector<Cell>& cells) {
  std::string legend = "\n";
  for (const Label& label : kLabels) {
    const auto count = std::ranges::count_if(
        cells, [&](const Cell& cell) { return &label_of(cell.support) == &label; });
    legend += fmt::format("{:<4} {:>4} {}: {}\n", label.mark, count, label.name, label.meaning);
  }
  return legend;
}

std::string partial_lines(const std::vector<Cell>& cells) {
  std::string lines;
  for (const Cell& cell : cells) {
    if (cell.support != Support::Partial) continue;
    for (const Result* result : cell.not_passed)
      lines += fmt::format("  {}\n    {}\n", result->id, properties_at_fault(*result));
  }
  return lines;
}

// A device that is not available gets one line, not one per kernel.
std::string unchecked_lines(const std::vector<Cell>& cells) {
  std::map<std::pair<std::string, std::string>, Index> counts;
  for (const Cell& cell : cells) {
    if (cell.support != Support::Unchecked) continue;
    const std::string device = to_string(cell.device);
    ++counts[{cell.device.why_unavailable() ? device : cell.op->name() + " on " + device,
              reason_of(cell)}];
  }
  std::string lines;
  for (const auto& [key, count] : counts)
    lines += fmt::format("  {}, {}: {}\n", key.first, count_of(count, "kernel"), key.second);
  return lines;
}

std::string exemption_lines(const std::vector<Op>& ops) {
  std::string lines;
  for (const Op& op : ops) {
    for (const auto& [property, reason] : op.exemptions())
      lines += fmt::format("  {} from {}: {}\n", op.name(), property, reason);
  }
  return lines;
}

std::string section(std::string_view title, const std::string& lines) {
  return lines.empty() ? "" : fmt::format("\n{}:\n{}", title, lines);
}

}  // namespace

Support declared_support(const Op& op, DType dtype, Device device) {
  if (!op.is_differentiable() || (is_complex(dtype) && !op.takes_complex()))
    return Support::NotApplicable;
  return op.backward(dtype, device) ? Support::Unchecked : Support::Missing;
}

std::string coverage_text(const CoverageScope& scope, const std::vector<Result>& results) {
  const std::vector<Cell> cells = cells_of(scope, results);
  return table_of(scope, cells) + legend_of(cells) + section("Partial", partial_lines(cells)) +
         section("Unchecked", unchecked_lines(cells)) +
         section("Exempt", exemption_lines(scope.ops));
}

std::string coverage_json(const CoverageScope& scope, const Report& run) {
  Json coverage = Json::array();
  for (const Cell& cell : cells_of(scope, run.cases)) {
    coverage.push_back({{"op", cell.op->name()},
                        {"dtype", to_string(cell.dtype)},
                        {"device", to_string(cell.device)},
                        {"status", label_of(cell.support).name},
                        {"reason", reason_of(cell)}});
  }
  Json exemptions = Json::array();
  for (const Op& op : scope.ops) {
    for (const auto& [property, reason] : op.exemptions())
      exemptions.push_back({{"op", op.name()}, {"property", property}, {"reason", reason}});
  }
  Json report = json_of(run);
  report["coverage"] = std::move(coverage);
  report["exemptions"] = std::move(exemptions);
  return text_of(report);
}

}  // namespace gradcheck::detail

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/runner/fuzz/discoveries.hpp>
#include <gradcheck/runner/fuzz/trial_formats.hpp>
#include <gradcheck/runner/interrupt.hpp>
#include <gradcheck/suite/case_labels.hpp>

namespace gradcheck::detail {
namespace {

// After this many of one symptom in one op, the others count as duplicates.
constexpr int kMostShrinks = 4;

std::string file_name(const Trial& trial) {
  std::string stem = trial.op.substr(0, 64);
  std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  Trial anywhere = trial;
  anywhere.config.threads = 0;
  return fmt::format("{}-{}-{:08x}{}", stem, to_string(trial.dtype),
                     Random(0).stream(encode(anywhere)).bits(0) >> 32U, kReplaySuffix);
}

bool fits_in_code(const Trial& trial) {
  const auto is_short = [](const Tensor& tensor) {
    return tensor.size() <= CaseLabels::kLongestLiteral;
  };
  return std::ranges::all_of(trial.inputs, is_short) &&
         std::ranges::all_of(trial.upstream, is_short);
}

// With its values if they are few, or else with its seed if that gives them, or else from its file.
std::string code_of(const Discovery& discovery, const Registry& registry) {
  Trial trial = fits_in_code(discovery.shrunk.saved) ? discovery.shrunk.saved
                                                     : discovery.shrunk.failure.drawn.trial;
  trial.config.threads = 0;
  const bool is_seeded = trial.has_usual_inputs() && trial.upstream_pattern.is_usual();
  if (!trial.inputs.empty() || is_seeded || discovery.file.empty())
    return to_string(case_of(trial, registry));
  std::ostringstream code;
  code << "load_replay(" << std::quoted(discovery.file) << ", ";
  if (OpDefinition::of(registry.op(trial.op)).source != "") return code.str() + trial.op + ")";
  code << "catalogue(" << std::quoted(trial.op) << "))";
  return code.str();
}

}  // namespace

bool Discoveries::is_like(const Discovery& discovery, const Result& result) const {
  return discovery.shrunk.saved.op == result.op && discovery.shrunk.saved.device == result.device &&
         has_symptom(result, discovery.symptom);
}

bool Discoveries::count_if_known(const Failure& failure) {
  const bool is_enough =
      is_interrupted() ||
      shrinks_[{failure.result.op, symptoms_of(failure.result).front()}] >= kMostShrinks;
  const auto is_similar = [&](const Discovery& each) { return is_like(each, failure.result); };
  auto known = std::ranges::find_if(discoveries_, [&](const Discovery& each) {
    return is_similar(each) && has_trigger_of(failure.drawn, each.shrunk.failure.drawn);
  });
  if (known == discoveries_.end() && is_enough)
    known = std::ranges::find_if(discoveries_, is_similar);
  if (known != discoveries_.end()) ++known->cases;
  return known != discoveries_.end();
}

const Discovery* Discoveries::add(const Failure& failure, const CaseDrawer& drawer,
                                  Clock::time_point deadline) {
  Discovery found{symptoms_of(failure.result).front(),
                  shrink(failure, drawer, registry_, workers_, deadline)};
  const bool is_known = count_if_known(found.shrunk.failure);
  ++shrinks_[{failure.result.op, found.symptom}];
  if (is_known) return nullptr;
  save(found);
  // It takes the place of a larger one that has its trigger.
  const auto larger = std::ranges::find_if(discoveries_, [&](const Discovery& each) {
    return is_like(found, each.shrunk.result) &&
           has_trigger_of(each.shrunk.failure.drawn, found.shrunk.failure.drawn);
  });
  if (larger == discoveries_.end()) return &discoveries_.emplace_back(std::move(found));
  found.cases += larger->cases;
  return &(*larger = std::move(found));
}

// A full disk must not cost the reports.
void Discoveries::save(Discovery& discovery) const {
  if (folder_.empty()) return;
  try {
    std::filesystem::create_directories(folder_);
    const std::string file = std::filesystem::path(folder_) / file_name(discovery.shrunk.saved);
    write_replay(file, discovery.shrunk.saved, registry_);
    discovery.file = file;
  } catch (const std::exception& error) {
    std::string& message = discovery.shrunk.result.message;
    message += fmt::format("{}it was not saved: {}", message.empty() ? "" : "; ", error.what());
  }
}

Result Discoveries::result_of(const Discovery& discovery) const {
  const Op& operation = registry_.op(discovery.shrunk.saved.op);
  const OpDefinition& op = OpDefinition::of(operation);
  Result result = discovery.shrunk.result;
  const std::string code = op.delegate ? "" : code_of(discovery, registry_);
  result.fuzz = {discovery.cases, 0, discovery.cases, 0, discovery.file, code};
  result.replay = !discovery.file.empty() && op.source ? replay_command(discovery.file, operation)
                  : code.empty()                       ? ""
                                                       : code + ".run()";
  return result;
}

}  // namespace gradcheck::detail

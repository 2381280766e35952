// The JUnit XML report: a suite for each op, and a test for each case.
#include <algorithm>
#include <map>
#include <sstream>

#include <pugixml.hpp>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/baseline.hpp>

namespace gradcheck::detail {
namespace {

// XML has no form at all for most control characters, U+FFFE, U+FFFF or bytes that are not UTF-8.
std::string legal(const std::string& raw) {
  std::string text = as_stored(raw);
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; }, '?');
  for (const char* banned : {"\uFFFE", "\uFFFF"}) {
    for (std::size_t at = 0; (at = text.find(banned, at)) != std::string::npos;)
      text.replace(at, 3, 1, '?');
  }
  return text;
}

void set(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name) = legal(value).c_str();
}

std::string first_finding(const Result& result) {
  for (const PropertyResult& property : result.properties) {
    if (property.verdict != result.verdict || result.verdict == Verdict::Skipped) continue;
    if (property.faults.empty())
      return property.name + ": " + property.message.substr(0, property.message.find('\n'));
    const Fault& fault = property.faults.front();
    return fmt::format("{}: {} of {}: {}", property.name, fault.quantity, fault.tensor,
                       fault.description);
  }
  return result.fuzz ? summary(result) : result.message;
}

struct Outcome {
  /// The element that holds it. Null for a pass.
  const char* tag = nullptr;
  std::string type{};
  std::string message{};
};

// What was not decided must not show as green. With a baseline, a known failure is not red.
Outcome junit_outcome(const Result& result, const CaseChange* change) {
  if (change != nullptr && change->change == Change::StillFailing)
    return {"skipped", "", "still failing: " + first_finding(result)};
  if (change != nullptr &&
      (change->change == Change::LessAccurate ||
       (change->change == Change::NewlyUndecided && result.verdict != Verdict::Inconclusive)))
    return {"failure", to_string(change->change), change->note};
  if (result.passed()) return {};
  if (result.verdict == Verdict::Skipped) return {"skipped", "", result.message};
  return {result.verdict == Verdict::Error ? "error" : "failure", to_string(result.verdict),
          first_finding(result)};
}

class Document {
 public:
  pugi::xml_node add(const std::string& suite_name, const std::string& name, double seconds,
                     const Outcome& outcome, const std::string& text) {
    pugi::xml_node& suite = suites_[suite_name];
    if (!suite) set(suite = root_.append_child("testsuite"), "name", suite_name);
    pugi::xml_node test = suite.append_child("testcase");
    set(test, "classname", "gradcheck." + suite_name);
    set(test, "name", name);
    set(test, "time", fmt::format("{:.3f}", seconds));
    if (outcome.tag == nullptr) return test;
    pugi::xml_node node = test.append_child(outcome.tag);
    set(node, "message", outcome.message);
    if (outcome.type.empty()) return test;
    set(node, "type", outcome.type);
    node.text() = legal(text).c_str();
    return test;
  }

  std::string finish() {
    for (const auto& suite : suites_) {
      add_totals(suite.second);
      set(suite.second, "skipped", count(suite.second, "testcase/skipped"));
    }
    set(root_, "name", "gradcheck");
    add_totals(root_);
    std::ostringstream text;
    document_.save(text, "  ");
    return text.str();
  }

 private:
  static std::string count(pugi::xml_node node, const char* path) {
    return std::to_string(node.select_nodes(path).size());
  }

  static void add_totals(pugi::xml_node node) {
    set(node, "tests", count(node, ".//testcase"));
    set(node, "failures", count(node, ".//failure"));
    set(node, "errors", count(node, ".//error"));
    const double seconds = pugi::xpath_query("sum(.//testcase/@time)").evaluate_number(node);
    set(node, "time", fmt::format("{:.3f}", seconds));
  }

  pugi::xml_document document_;
  pugi::xml_node root_ = document_.append_child("testsuites");
  std::map<std::string, pugi::xml_node> suites_;
};

}  // namespace

std::string junit_text(const Report& report) {
  std::map<std::string_view, const CaseChange*> changes;
  if (report.changes) {
    for (const CaseChange& change : *report.changes) changes[change.id] = &change;
  }
  Document document;
  for (const Result& result : report.cases) {
    pugi::xml_node test =
        document.add(result.op, result.id, result.seconds,
                     junit_outcome(result, changes[result.id]), to_string(result));
    if (result.known_loss)
      test.append_child("system-out").text() = legal(to_string(*result.known_loss)).c_str();
  }
  for (const CaseChange& change : report.changes.value_or(std::vector<CaseChange>())) {
    if (change.change != Change::Gone) continue;
    const std::string why = "it is in the baseline, where it " + change.note + ", and is gone";
    document.add("baseline", change.id, 0, {"failure", "gone", why}, why);
  }
  if (has_compared_nothing(report)) {
    document.add("baseline", "a case was compared", 0, {"failure", "not_run", kComparedNothing},
                 kComparedNothing);
  }
  for (const std::string& sentence : report.not_run)
    document.add("run", sentence, 0, {"failure", "not_run", sentence}, sentence);
  if (report.is_partial) {
    const std::string why = "the run was stopped, so this report is partial";
    document.add("run", "the run finished", 0, {"error", "partial", why}, why);
  }
  return document.finish();
}

}  // namespace gradcheck::detail

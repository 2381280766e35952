// A run's results with what is known of the run, and the forms that it is written in. Private.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/report/provenance.hpp>
#include <gradcheck/report/shard.hpp>
#include <gradcheck/suite/result.hpp>

namespace gradcheck::detail {

/// How a case differs from the baseline's. The first two are what got worse.
enum class Change : std::uint8_t {
  NewlyFailing,
  LessAccurate,
  NewlyUndecided,
  StillFailing,
  Fixed,
  New,
  Gone,
};
/// "newly_failing" and so on.
std::string to_string(Change change);

struct CaseChange {
  std::string id;
  Change change;
  /// Such as "was pass".
  std::string note;
};

/// What the flags asked of a run. An empty list stands for all.
struct Selection {
  /// The subcommand, with those of its arguments that decide which cases an op has, such as
  /// "check --seed 0 --shapes 8x16". Empty in a report of release 0.1.
  std::string origin{};
  /// The flags that change a case's result and not its id, such as its config.
  std::string conditions{};
  std::vector<std::string> ops{};
  std::vector<DType> dtypes{};
  std::vector<Device> devices{};
  /// The ops and the properties that were asked for by name, and so have to run.
  std::vector<std::string> named_ops{};
  std::vector<std::string> named_properties{};
};

/// A case of a baseline that the run which renewed it did not select.
struct CarriedCase {
  Result result;
  std::string origin;
};

struct Report {
  std::vector<Result> cases;
  /// The same for runs that were asked to do the same work, whatever their shard.
  std::string run{};
  /// It was stopped, and has only the cases that had finished.
  bool is_partial = false;
  std::optional<Shard> shard{};
  /// In a shard, what orders each case among those of the whole run.
  std::vector<Index> positions{};
  /// If it was compared with a baseline: the cases that changed or still fail.
  std::optional<std::vector<CaseChange>> changes{};
  Selection selection{};
  /// A sentence for each thing that was named, and did not run.
  std::vector<std::string> not_run{};
  /// By id, the earlier results that a later run is to be compared with, in place of this run's.
  std::map<std::string, Result> standards{};
  /// By id, for a case that another run put in the baseline, that run's origin.
  std::map<std::string, std::string> origins{};
  std::vector<CarriedCase> carried{};
  Provenance made = Provenance::here_and_now();
};

/// docs/reference/reports.md describes all three.
std::string json_text(const Report& report);
std::string junit_text(const Report& report);
std::string html_text(const Report& report);

/// As a JSON report holds it: bytes that are not UTF-8 are U+FFFD.
std::string as_stored(const std::string& text);

/// Reads a JSON report, without its changes. Throws an Error that names the file and the damage.
Report read_report(const std::string& path);

/// One result as bytes and back, for a worker's reply.
std::string encode(const Result& result);
Result decode_result(const std::string& bytes);
/// From one entry of a JSON report's cases.
Result parse_result(const std::string& json);

}  // namespace gradcheck::detail

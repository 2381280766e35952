#include <iostream>

#include <omp.h>

#include <gradcheck/cli/running.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>

namespace gradcheck::cli {

std::vector<std::string> selected_ops(const Library& library, const RunOptions& options) {
  if (options.ops.empty()) return library.default_ops;
  std::vector<std::string> ops;
  for (const std::string& op : options.ops) {
    if (std::ranges::count(ops, op) == 0) ops.push_back(op);
  }
  return ops;
}

void prepare(const std::vector<GradientTestCase>& cases, const RunOptions& options) {
  for (const GradientTestCase& test_case : cases) test_case.validate();
  if (options.json && !options.has_json_on_output())
    detail::AtomicFile::require_writable(*options.json);
  if (options.threads > 0) omp_set_num_threads(options.threads);  // For the kernels too.
}

std::vector<Result> next_results(detail::CaseQueue& queue, const RunOptions& options) {
  constexpr std::string_view kName = "gradcheck";
  std::vector<Result> results = queue.next();
  for (Result& result : results) {
    if (result.replay.starts_with(kName))
      result.replay.replace(0, kName.size(), detail::shell_word(options.program));
  }
  return results;
}

void write_json(const std::string& text, const RunOptions& options) {
  if (options.has_json_on_output()) {
    std::cout << text;
    return;
  }
  detail::AtomicFile file(*options.json);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

ExitStatus status_of(const std::vector<Result>& results) {
  const Verdict verdict = overall_verdict(results);
  if (verdict == Verdict::Pass) return kPassed;
  return verdict >= Verdict::Fail ? kFailed : kUndecided;
}

}  // namespace gradcheck::cli

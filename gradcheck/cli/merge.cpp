// gradcheck merge
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/report/merge.hpp>

namespace gradcheck::cli {

ExitStatus merge(const std::vector<std::string>& paths, const ReportOptions& options) {
  Reporter reporter(options, paths);
  detail::Report report = detail::merge_reports(paths);
  for (const Result& result : report.cases) {
    if (options.verbose || result.verdict > Verdict::Pass) reporter.console().show_result(result);
  }
  return reporter.finish(std::move(report));
}

}  // namespace gradcheck::cli

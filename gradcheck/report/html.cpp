// The HTML report: page.html, with the JSON report inside it.
#include <gradcheck/report/json_values.hpp>

namespace gradcheck::detail {
namespace {

constexpr std::string_view kPage =
#include "page.inc"  // NOLINT(bugprone-suspicious-include)
    ;
constexpr std::string_view kMarker = "REPORT_JSON";

}  // namespace

std::string html_text(const Report& report) {
  const std::size_t at = kPage.find(kMarker);
  std::string page(kPage.substr(0, at));
  // Only a "<" could end the script element, and JSON has it only inside strings.
  for (const char c : json_of(report).dump(-1, ' ', false, Json::error_handler_t::replace))
    page += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return page.append(kPage.substr(at + kMarker.size()));
}

}  // namespace gradcheck::detail

// The catalogue's right kernels on many seeds, with every property.
#include <gradcheck/op/registry.hpp>

#include "benchmarks/detection/benchmarks.hpp"
#include "benchmarks/detection/tally.hpp"

namespace gradcheck::benchmark {

void seeds(const Selection& selection) {
  const Registry& registry = Registry::builtin();
  Score score;
  Tally by_property("property", {"pass", "fail", "inconclusive", "error", "skipped"});
  for (const Op& op : ops_of(selection)) {
    for (const Example& example : op.examples()) {
      for (GradientTestCase test_case : cases_of(selection, op, example)) {
        for (const std::string& name : registry.property_names())
          test_case = test_case.with_property(registry.property(name));
        const Result result = test_case.run();
        score.add_right(to_string(result.dtype), result.id, result);
        for (const PropertyResult& property : result.properties)
          by_property.add(property.name, to_string(property.verdict));
      }
    }
  }
  score.print();
  by_property.print();
}

}  // namespace gradcheck::benchmark

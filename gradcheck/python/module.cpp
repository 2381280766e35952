// The extension module gradcheck._core. _core.pyi has its types.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/core/version.hpp>
#include <gradcheck/io/atomic_file.hpp>
#include <gradcheck/op/registry.hpp>
#include <gradcheck/python/arrays.hpp>
#include <gradcheck/python/kernels.hpp>
#include <gradcheck/python/plugin.hpp>
#include <gradcheck/python/request.hpp>
#include <gradcheck/report/json.hpp>
#include <gradcheck/report/report.hpp>

namespace gradcheck::python {
namespace {

using namespace nb::literals;

Result run_without_gil(const GradientTestCase& test_case) {
  const nb::gil_scoped_release released;
  return test_case.run();
}

nb::tuple run(nb::handle request) {
  Callbacks callbacks;
  Result result = run_without_gil(case_of(request, callbacks));
  callbacks.rethrow_interrupt();
  result.replay = fmt::format("the same call, with seed={}", result.seed);
  result.attrs = {};
  return nb::make_tuple(to_json({result}), to_string(result), callbacks.cause_of(result));
}

void bind_domain(nb::module_& module) {
  nb::class_<Domain>(module, "Domain", "The bounds or the constraint that an input keeps.")
      .def_static("normal", &Domain::normal, "mean"_a = 0.0, "deviation"_a = 1.0)
      .def_static("range", &Domain::range, "lower"_a, "upper"_a)
      .def_static("positive", &Domain::positive)
      .def_static("nonzero", &Domain::nonzero)
      .def_static("distinct", &Domain::distinct)
      .def_static("simplex", &Domain::simplex)
      .def_static("symmetric", &Domain::symmetric)
      .def_static("positive_definite", &Domain::positive_definite)
      .def_static("integers", &Domain::integers, "lower"_a, "upper"_a)
      .def_static("indices", &Domain::indices, "input"_a, "axis"_a)
      .def_static("mask", &Domain::mask, "probability_of_true"_a = 0.5)
      .def("with_bounds", &Domain::with_bounds, "lower"_a, "upper"_a)
      .def("with_special_values", &Domain::with_special_values, "values"_a);
}

}  // namespace
}  // namespace gradcheck::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace gradcheck;
  using namespace gradcheck::python;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
  // Python need not free every object at exit, and a framework's caches do not.
  nb::set_leak_warnings(false);

  module.attr("__version__") = version();
  bind_domain(module);
  bind_command(module);
  nb::class_<Perturber>(module, "Perturber")
      .def("moved", &Perturber::moved, "rounded"_a, "unrounded"_a.none());
  module.def("run", &run);
  module.def("page_of", [](const std::string& entry) {
    return gradcheck::detail::html_text({{gradcheck::detail::parse_result(entry)}});
  });
  module.def("write_text", [](const nb::bytes& path, const std::string& text) {
    gradcheck::detail::AtomicFile::write_text(std::string(path.c_str(), path.size()), text);
  });
  module.def("dtype_of", [](nb::handle array) { return to_string(python::dtype_of(array)); });
  module.def("reinterpreted", [](nb::handle array, const std::string& dtype) {
    return reinterpreted(array, parse_dtype(dtype));
  });
  module.def("has_device",
             [](const std::string& name) { return !Device::parse(name).why_unavailable(); });
  module.def("property_names", [] { return Registry::builtin().property_names(); });
}

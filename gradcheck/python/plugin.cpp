// _plugin.py has the other side. The GIL is held throughout, and let go by each check.
#include <algorithm>
#include <map>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <gradcheck/cli/entry.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/config_fields.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/python/arrays.hpp>
#include <gradcheck/python/callbacks.hpp>
#include <gradcheck/python/plugin.hpp>
#include <gradcheck/python/request.hpp>
#include <gradcheck/report/report.hpp>
#include <gradcheck/suite/delegate.hpp>

namespace gradcheck::python {
namespace {

using namespace nb::literals;
using Extents = std::vector<Index>;
using AttrMap = std::map<std::string, AttrValue::Variant>;
using Names = std::vector<std::string>;

// Only running the function would show its outputs, and only a worker may run it. So the op has
// this one output, whose upstream gradient _plugin.py repeats over the real ones.
constexpr Index kUpstreamPeriod = 13;

template <class Function>
decltype(auto) with_plain_errors(const Function& function) {
  try {
    return function();
  } catch (const nb::python_error& error) {
    throw Error(description_of(error));
  }
}

template <class T>
T converted(nb::handle object, std::string_view what) {
  T value{};
  if (!nb::try_cast(object, value))
    detail::throw_error("{} cannot be {}", what, nb::repr(object).c_str());
  return value;
}

AttrValue attr_of(const AttrValue::Variant& value) {
  return std::visit([](const auto& held) { return AttrValue(held); }, value);
}

Example example_of(nb::handle given) {
  const auto [shapes, attrs] =
      converted<std::pair<std::vector<Extents>, AttrMap>>(given, "shapes and attributes");
  Example example{{shapes.begin(), shapes.end()}};
  for (const auto& [name, value] : attrs) example.attrs.set(name, attr_of(value));
  return example;
}

ShapeGenerator generator_of(const nb::object& shapes) {
  if (!nb::isinstance<nb::str>(shapes))
    return [shapes](const FuzzDraw& draw) {
      return with_plain_errors([&] { return example_of(shapes(draw)); });
    };
  const std::map<std::string, ShapeGenerator> families{
      {"elementwise", FuzzShapes::elementwise()},
      {"broadcast", FuzzShapes::broadcast()},
      {"reduction", FuzzShapes::reduction()},
      {"rowwise", FuzzShapes::rowwise()},
      {"like_examples", FuzzShapes::like_examples()}};
  const auto name = nb::cast<std::string>(shapes);
  if (families.contains(name)) return families.at(name);
  throw Error(detail::unknown_name("fuzz_shapes", name, detail::keys_of(families)));
}

nb::dict fields_of(const GradientCheckConfig& config) {
  nb::dict fields;
  detail::for_each_field(config, [&]<class T>(const char* name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      fields[name] = to_string(value);
    } else {
      fields[name] = value;
    }
  });
  fields["threads"] = config.threads;
  return fields;
}

nb::dict fields_of(const GradientTestCase& test_case, const detail::Instance& instance,
                   Device device) {
  nb::list inputs;
  nb::list wanted;
  for (std::size_t i = 0; i < instance.inputs.size(); ++i) {
    const detail::InputSlot& slot = instance.signature.inputs[i];
    inputs.append(owning_array(slot.kernel_form(instance.inputs[i])));
    wanted.append(slot.differentiable);
  }
  nb::list upstream;
  if (instance.upstream_is_given) {
    for (const Tensor& given : instance.upstream) upstream.append(owning_array(given));
  }
  AttrMap attrs;
  for (const auto& [name, value] : test_case.attrs()) attrs.emplace(name, value.variant());
  nb::list properties;
  for (const GradientProperty& property : test_case.properties()) {
    // It goes by its name, which may be a built-in's too.
    if (!property.is_built_in())
      detail::throw_error("a Python op takes only built-in properties, and {} is none",
                          property.name());
    properties.append(property.name());
  }

  nb::dict fields;
  fields["dtype"] = to_string(test_case.dtype());
  fields["device"] = to_string(device);
  fields["inputs"] = inputs;
  fields["wanted"] = wanted;
  fields["upstream"] = upstream;
  fields["upstream_is_tile"] =
      upstream.size() == 1 && instance.upstream[0].shape() == Shape{kUpstreamPeriod};
  fields["attrs"] = attrs;
  fields["seed"] = test_case.seed();
  fields["properties"] = properties;
  fields["config"] = fields_of(test_case.config());
  return fields;
}

Result check(nb::handle op, const GradientTestCase& test_case, const detail::Instance& instance,
             Result blank) {
  if (const nb::object why = op.attr("_why_unavailable")(to_string(blank.device)); !why.is_none()) {
    blank.verdict = Verdict::Skipped;
    blank.message = nb::cast<std::string>(why);
    return blank;
  }
  const nb::object report = op.attr("_check")(fields_of(test_case, instance, blank.device));
  const Result found = detail::parse_result(nb::cast<std::string>(report));
  blank.arithmetic = found.arithmetic;
  blank.known_loss = found.known_loss;
  blank.verdict = found.verdict;
  blank.message = found.message;
  blank.resolution = found.resolution;
  blank.coarse_resolution = found.coarse_resolution;
  blank.budget_used = found.budget_used;
  blank.evaluations = found.evaluations;
  blank.probe_device = found.probe_device;
  blank.seconds = found.seconds;
  blank.properties = found.properties;
  return blank;
}

Op op_of(const nb::object& given) {
  Op op(converted<std::string>(given.attr("name"), "an op's name"));
  // The fuzzer draws other values for an op that quantises.
  op = with_rounding_of(given, op);
  if (!given.attr("surrogate").is_none())
    op = detail::OpDefinition::changed(op, [](auto& each) { each.surrogate.emplace(); });
  for (const auto& [name, domain] :
       converted<std::vector<std::pair<std::string, std::optional<Domain>>>>(given.attr("_inputs"),
                                                                             "inputs"))
    op = op.with_input(name, domain.value_or(Domain::normal()));
  for (const auto& [name, value] : converted<AttrMap>(given.attr("attrs"), "attrs"))
    op = op.with_attr(name, attr_of(value));
  for (const auto& [name, values] :
       converted<std::map<std::string, std::vector<AttrValue::Variant>>>(given.attr("attr_choices"),
                                                                         "attr_choices")) {
    std::vector<AttrValue> choices;
    std::ranges::transform(values, std::back_inserter(choices), attr_of);
    op = op.with_attr_choices(name, choices);
  }
  for (const nb::handle each : given.attr("_examples")) {
    const Example example = example_of(each);
    op = op.with_example(example.shapes, example.attrs);
  }
  for (const std::string& device : converted<Names>(given.attr("devices"), "devices")) {
    for (const std::string& dtype : converted<Names>(given.attr("_dtypes"), "dtypes"))
      op = op.with_backward(parse_dtype(dtype), Device::parse(device), [](const BackwardCall&) {
        throw Error("only its delegate checks a Python op");
      });
  }
  op = op.with_fuzz_shapes(generator_of(given.attr("_fuzz_shapes")))
           .with_output("output", DType::F64)
           .with_shape_rule([](const std::vector<Shape>&, const Attrs&) {
             return std::vector{Shape{kUpstreamPeriod}};
           });
  return detail::OpDefinition::changed(op, [&](detail::OpDefinition& definition) {
    definition.delegate = std::make_shared<detail::Delegate>(detail::Delegate{
        [given](const GradientTestCase& test_case, const detail::Instance& instance, Result blank) {
          return with_plain_errors(
              [&] { return check(given, test_case, instance, std::move(blank)); });
        }});
  });
}

int run_command(Names arguments, Names command, nb::handle load, nb::handle audit) {
  const auto load_python = [&](const std::string& path) {
    return with_plain_errors([&] {
      std::vector<Op> ops;
      for (const nb::handle each : load(path)) ops.push_back(op_of(nb::borrow(each)));
      return ops;
    });
  };
  const auto audit_script = [&](const cli::ScriptAudit& asked) {
    return with_plain_errors([&] {
      const nb::object found =
          audit(asked.command, asked.steps, asked.seed, asked.time_limit, asked.memory_limit,
                asked.skip, asked.builtin, asked.out, asked.id_suffix);
      return cli::ScriptAudit::Outcome{nb::cast<Names>(found[0]), nb::cast<std::string>(found[1]),
                                       nb::cast<bool>(found[2])};
    });
  };
  return cli::run(std::move(arguments),
                  {"gradcheck", std::move(command), load_python, audit_script});
}

nb::tuple tuple_of(const Shape& shape) { return nb::tuple(nb::cast(shape.extents())); }

}  // namespace

void bind_command(nb::module_& module) {
  module.def("main", &run_command);
  nb::class_<FuzzDraw>(
      module, "FuzzDraw",
      "The choices that a generator makes one case of. A name gives the same value each time.")
      .def("extent", &FuzzDraw::extent, "name"_a, "least"_a = 0, "most"_a = FuzzDraw::kAnyExtent)
      .def(
          "shape",
          [](const FuzzDraw& draw, const std::string& name, int least, int most) {
            return tuple_of(draw.shape(name, least, most));
          },
          "name"_a, "least_rank"_a = 0, "most_rank"_a = 4)
      .def("integer", &FuzzDraw::integer, "name"_a, "least"_a, "most"_a)
      .def("flag", &FuzzDraw::flag, "name"_a)
      .def(
          "one_of",
          [](const FuzzDraw& draw, const std::string& name,
             const nb::sequence& values) -> nb::object {
            return values[draw.integer(name, 0, static_cast<Index>(nb::len(values)) - 1)];
          },
          "name"_a, "values"_a)
      .def(
          "axis",
          [](const FuzzDraw& draw, const std::string& name, Extents shape) {
            return draw.axis(name, Shape(std::move(shape)));
          },
          "name"_a, "shape"_a)
      .def(
          "broadcast_part",
          [](const FuzzDraw& draw, const std::string& name, Extents whole) {
            return tuple_of(draw.broadcast_part(name, Shape(std::move(whole))));
          },
          "name"_a, "whole"_a);
}

}  // namespace gradcheck::python

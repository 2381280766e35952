// Turns a request from Python into a case. _request.py has its fields.
#pragma once

#include <gradcheck/python/callbacks.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::python {

/// Both arguments must outlive the case.
GradientTestCase case_of(nb::handle request, Callbacks& callbacks);

/// Declares the `arithmetic`, `quantised` and `rounding` that a Config or a plug-in's Op has.
Op with_rounding_of(nb::handle config, Op op);

}  // namespace gradcheck::python

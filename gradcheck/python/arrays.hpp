// Tensors to and from Python, by DLPack.
#pragma once

#include <nanobind/nanobind.h>

#include <gradcheck/op/operand.hpp>

namespace gradcheck::python {

namespace nb = nanobind;

/// Shares the operand's memory, and keeps it alive for as long as Python holds it.
nb::object shared_array(const detail::Operand& operand);
nb::object owning_array(const Tensor& tensor);

/// These three take a contiguous array on the host.
DType dtype_of(nb::handle array);
/// The same memory as another dtype of that width. NumPy's DLPack has no bf16.
nb::object reinterpreted(nb::handle array, DType dtype);
Tensor copy_of(nb::handle array);
/// From a contiguous array of the view's device, dtype and shape. An f64 view takes a narrower one
/// too.
void copy_into(const TensorView& view, nb::handle array);

}  // namespace gradcheck::python

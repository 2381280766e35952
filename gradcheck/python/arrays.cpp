#include <algorithm>
#include <array>

#include <nanobind/ndarray.h>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/pages.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/python/arrays.hpp>

namespace gradcheck::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Contiguous = nb::ndarray<nb::ro, nb::c_contig>;

// In the order of DType.
constexpr std::array kCodes{Code::Float,         Code::Float,      Code::Float,   Code::Bfloat,
                            Code::Int,           Code::Int,        Code::Int,     Code::Int,
                            Code::UInt,          Code::Bool,       Code::Complex, Code::Complex,
                            Code::Float8_E4M3FN, Code::Float8_E5M2};

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {static_cast<std::uint8_t>(kCodes.at(static_cast<std::size_t>(dtype))),
          static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType element_type(const Contiguous& array) {
  for (std::size_t i = 0; i < kCodes.size(); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == array.dtype()) return static_cast<DType>(i);
  }
  throw Error("the array's dtype is not one that gradcheck has");
}

Shape shape_of(const Contiguous& array) {
  return Shape(std::vector<Index>(array.shape_ptr(), array.shape_ptr() + array.ndim()));
}

int device_type(const Device& device) {
  return device.is_cpu() ? nb::device::cpu::value : nb::device::cuda::value;
}

Contiguous read(nb::handle object, const Device& device) {
  Contiguous array;
  if (!nb::try_cast(object, array, false) || array.device_type() != device_type(device))
    detail::throw_error("expected a contiguous array on {}", to_string(device));
  if (array.data() == nullptr && array.size() > 0) throw Error("the array has no values");
  return array;
}

template <class Owner>
nb::object exported(const TensorView& view, std::unique_ptr<Owner> owner) {
  const nb::capsule capsule(owner.release(),
                            [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const std::vector<std::size_t> extents(view.shape().extents().begin(),
                                         view.shape().extents().end());
  return nb::ndarray<nb::array_api>(view.raw(), extents.size(), extents.data(), capsule,
                                    view.strides().data(), to_dlpack(view.dtype()),
                                    device_type(view.device()), view.device().index())
      .cast(nb::rv_policy::reference);
}

}  // namespace

nb::object shared_array(const detail::Operand& operand) {
  return exported(operand.view(), std::make_unique<detail::Buffer>(operand.buffer()));
}

// A Buffer has the alignment that JAX asks for.
nb::object owning_array(const Tensor& tensor) {
  auto buffer = std::make_unique<detail::Buffer>(Device::cpu(), tensor, 0);
  const TensorView view = buffer->view();
  return exported(view, std::move(buffer));
}

DType dtype_of(nb::handle object) { return element_type(read(object, Device::cpu())); }

nb::object reinterpreted(nb::handle object, DType dtype) {
  auto array = std::make_unique<Contiguous>(read(object, Device::cpu()));
  if (array->itemsize() != size_of(dtype)) throw Error("expected a dtype of the array's width");
  const Shape shape = shape_of(*array);
  const TensorView view(const_cast<void*>(array->data()), dtype, Device::cpu(), shape,
                        shape.strides());
  return exported(view, std::move(array));
}

Tensor copy_of(nb::handle object) {
  const Contiguous array = read(object, Device::cpu());
  Tensor tensor = detail::uninitialised(element_type(array), shape_of(array));
  detail::copy_bytes(tensor.bytes().data(), array.data(), tensor.bytes().size());
  return tensor;
}

void copy_into(const TensorView& view, nb::handle object) {
  const Contiguous array = read(object, view.device());
  detail::Backend& backend = detail::Backend::of(view.device());
  if (element_type(array) != view.dtype() && view.dtype() == detail::widest(element_type(array)) &&
      shape_of(array) == view.shape()) {
    Tensor narrow(element_type(array), view.shape());
    backend.download(narrow.bytes().data(), array.data(), array.nbytes());
    const Tensor wide = (is_complex(narrow.dtype()) ? narrow.parts() : narrow).to(DType::F64);
    return backend.upload(view.raw(), wide.bytes().data(), wide.bytes().size());
  }
  if (element_type(array) != view.dtype() || shape_of(array) != view.shape()) {
    detail::throw_error("expected a result of {}{}, got {}{}", to_string(view.dtype()),
                        to_string(view.shape()), to_string(element_type(array)),
                        to_string(shape_of(array)));
  }
  if (view.size() > 0) backend.copy(view.raw(), array.data(), array.nbytes());
}

}  // namespace gradcheck::python

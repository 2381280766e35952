// Runs a oneDNN primitive on gradcheck's views.
#pragma once

#include <map>
#include <unordered_map>

#include <gradcheck/gradcheck.hpp>

#include "primitives.hpp"

namespace onednn {

inline dnnl::memory::data_type type_of(gradcheck::DType dtype) {
  using Type = dnnl::memory::data_type;
  if (dtype == gradcheck::DType::F32) return Type::f32;
  if (dtype == gradcheck::DType::BF16) return Type::bf16;
  throw gradcheck::Error("expected f32 or bf16, got " + to_string(dtype));
}

template <class View>
Desc layout_of(const View& view) {
  return {view.shape().extents(), type_of(view.dtype()), view.strides()};
}

/// Lets oneDNN choose the layout of its fastest kernel.
template <class View>
Desc any_layout(const View& view) {
  return {view.shape().extents(), type_of(view.dtype()), dnnl::memory::format_tag::any};
}

/// Reorders each tensor to or from the layout that the primitive wants.
inline void execute(const dnnl::primitive_desc& descriptor,
                    const std::map<int, gradcheck::ConstTensorView>& inputs,
                    const std::map<int, gradcheck::TensorView>& outputs,
                    std::unordered_map<int, dnnl::memory> arguments = {}) {
  dnnl::stream stream(engine());
  const auto wrap = [](const auto& view) {
    return dnnl::memory(layout_of(view), engine(), const_cast<void*>(view.raw()));
  };
  // Whether the argument needed memory of its own.
  const auto bind = [&](int argument, const dnnl::memory& given) {
    const Desc wanted = descriptor.query_md(dnnl::query::exec_arg_md, argument);
    arguments[argument] =
        wanted.is_zero() || wanted == given.get_desc() ? given : dnnl::memory(wanted, engine());
    return arguments[argument] != given;
  };
  const auto reorder = [&](dnnl::memory from, dnnl::memory to) {
    dnnl::reorder(from, to).execute(stream, from, to);
  };

  for (const auto& [argument, view] : inputs) {
    if (bind(argument, wrap(view))) reorder(wrap(view), arguments[argument]);
  }
  std::map<int, dnnl::memory> pending;
  for (const auto& [argument, view] : outputs) {
    if (bind(argument, wrap(view))) pending[argument] = wrap(view);
  }
  dnnl::primitive(descriptor).execute(stream, arguments);
  for (const auto& [argument, memory] : pending) reorder(arguments[argument], memory);
  stream.wait();
}

}  // namespace onednn

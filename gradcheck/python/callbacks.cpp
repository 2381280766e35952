#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/backend.hpp>
#include <gradcheck/python/callbacks.hpp>

namespace gradcheck::python {

std::string description_of(const nb::python_error& error) {
  return fmt::format("{}: {}", nb::str(error.type().attr("__name__")).c_str(),
                     nb::str(error.value()).c_str());
}

void Callbacks::call(const std::function<void()>& body) {
  if (is_interrupted_) throw Error("interrupted");
  const nb::gil_scoped_acquire gil;
  try {
    body();
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      interrupt_.emplace(std::move(error));
      is_interrupted_ = true;
      throw Error("interrupted");
    }
    const std::string text = description_of(error);
    if (std::ranges::count(exceptions_, text, &decltype(exceptions_)::value_type::first) == 0)
      exceptions_.emplace_back(text, nb::borrow(error.value()));
    // The engine may then move its own tensors to the host.
    if (nb::cast<bool>(
            nb::module_::import_("gradcheck._kernels").attr("is_out_of_memory")(error.value())))
      throw detail::DeviceOutOfMemory(text);
    throw Error(text);
  }
}

void Callbacks::poll_signals() {
  if (is_interrupted_) throw Error("interrupted");
  const auto now = std::chrono::steady_clock::now();
  if (std::this_thread::get_id() != caller_ || now < next_poll_) return;
  next_poll_ = now + std::chrono::milliseconds(50);
  call([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

void Callbacks::rethrow_interrupt() {
  if (interrupt_) throw nb::python_error(std::move(*interrupt_));
}

nb::object Callbacks::cause_of(const Result& result) const {
  if (result.verdict != Verdict::Error) return nb::none();
  const std::string report = to_string(result);
  for (const auto& [text, exception] : exceptions_) {
    if (report.find(detail::printable(text.substr(0, text.find('\n')))) != std::string::npos)
      return exception;
  }
  return nb::none();
}

}  // namespace gradcheck::python

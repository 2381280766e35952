// Calling code that an op's author wrote. Private.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include <gradcheck/core/error.hpp>

namespace gradcheck::detail {

/// The op's own code misbehaved. Becomes the verdict `error`.
class OpFailure : public Error {
 public:
  using Error::Error;
};

/// The reference gives other values in double than in Real.
class UnsoundReference : public OpFailure {
 public:
  using OpFailure::OpFailure;
};

/// Turns whatever `function` throws into an OpFailure that names `who`.
template <class Function>
void guarded_call(std::string_view who, const Function& function) {
  try {
    function();
  } catch (const OpFailure&) {
    throw;
  } catch (const std::exception& exception) {
    throw OpFailure(std::string(who) + " threw: " + exception.what());
  } catch (...) {
    throw OpFailure(std::string(who) + " threw something that is not a std::exception");
  }
}

}  // namespace gradcheck::detail

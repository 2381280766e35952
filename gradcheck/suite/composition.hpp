// The forward function of an op whose outputs then go through other ops. Private.
#pragma once

#include <gradcheck/op/precise_forward.hpp>
#include <gradcheck/suite/check_context.hpp>

namespace gradcheck::detail {

PreciseForward compose(const Signature& signature, const PreciseForward& forward,
                       const CheckContext::Followers& followers);

}  // namespace gradcheck::detail

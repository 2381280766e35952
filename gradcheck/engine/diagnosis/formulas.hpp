// Hypotheses that give each element's error from its truth and the inputs. Private.
#pragma once

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

/// Each is tested on `known`, which may be the elements of one place.
/// The other sign, the conjugate, one factor, or one offset.
std::optional<Diagnosis> as_one_change(const Evidence& evidence, const Knowns& known);
/// For errors that are all within budget: one factor that leaves only a right kernel's rounding.
std::optional<Diagnosis> as_bias(const Knowns& known);
/// A factor or a multiple of the upstream gradient, which leaves errors that are over budget.
std::optional<Diagnosis> as_mostly_one_change(const Evidence& evidence, const Knowns& known);
/// The truth times an input or an output, or divided by one.
std::optional<Diagnosis> as_wrong_factor(const Evidence& evidence, const Knowns& known);
/// A factor for each row, or for each index of an axis.
std::optional<Diagnosis> as_slice_factor(const Evidence& evidence, const Knowns& known);
/// In each row, an error that is one number, or a multiple of an input or an output.
std::optional<Diagnosis> as_row_term(const Evidence& evidence, const Knowns& known);
/// A slope that is off by a function of one input's value. Sets `feature` to that one.
std::optional<Diagnosis> as_function_of_input(const Evidence& evidence, const Knowns& known,
                                              const Feature*& feature);

/// "1.0013, which is 768/767", if one of the case's extents gives a factor within `uncertainty`.
std::string describe_factor(const Signature& signature, double factor, double uncertainty);

}  // namespace gradcheck::detail

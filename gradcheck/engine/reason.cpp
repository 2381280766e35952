#include <array>

#include <fmt/format.h>

#include <gradcheck/engine/reason.hpp>

namespace gradcheck::detail {
namespace {

struct Wording {
  std::string_view name;
  std::string_view sentence;
};

// In the order of Reason.
constexpr auto kWordings = std::to_array<Wording>({
    {"ill_conditioned",
     "{}, but so ill-conditioned that rounding could explain it; check it at better conditioned "
     "inputs"},
    {"rounded_values", "{}; use a wider dtype"},
    {"rounding_crosses_kink",
     "the rounding of an intermediate value could explain this, as where it crosses a kink; check "
     "the parts one by one"},
    {"rounded_choices",
     "the kernel seems to choose by rounded values, and no output shows its choices; make the "
     "indices or the mask an output"},
    {"coarse_dtype", "{} inside the rounding of this dtype; use a wider dtype"},
    {"coarse_tolerance", "{} inside the given tolerance; lower it"},
    {"coarse_forward", "{} inside the rounding of the forward kernel; give the op a reference"},
    {"coarse_step", "{} inside the error of the given step; leave the step out"},
    {"coarse_differences",
     "{} inside the error of the finite differences, as at a jump or in noise; check it at inputs "
     "where the function is smooth"},
    {"coarse_groups", "a fault could hide inside a group; check a smaller shape"},
    {"no_derivative",
     "{} has no derivative that differences could find; give the input a domain that leaves its "
     "value out"},
    {"too_many_ties", "{} too many ties to try each piece; give the input the domain distinct()"},
    {"kink_under_long_steps",
     "{} lies on a kink, which long steps cannot judge; give the op a reference"},
    {"extreme_inputs",
     "the inputs are too large, too small or too far apart for finite differences; bring them "
     "nearer to 1"},
    {"not_confirmed",
     "{} look inaccurate together, but the worst do not alone; use a smaller case"},
    {"gradient_overflows", "{}, which overflows the dtype; give a smaller upstream gradient"},
    {"output_overflows",
     "a true output is infinite in its dtype, and so the gradient is not finite or depends on "
     "that; use smaller inputs"},
    {"output_not_finite",
     "{}, so there is no gradient to compare with; give the inputs a domain where it is finite"},
    {"zero_upstream", "the upstream gradient is all zeros, which hides every fault; give another"},
    {"random_forward", "the forward function gave two values of {} for one input; fix its seed"},
    {"no_truth", "there is nothing {}"},
    {"unsound_reference", "{}"},
    {"evaluations_spent",
     "the evaluation budget ended after {}; raise max_evaluations in the config, or give a "
     "reference if there is none"},
    {"time_spent", "the time limit ended after {}; raise time_limit"},
    {"too_large", "{}; use smaller shapes"},
    {"same_for_each_seed",
     "no gradient changes with the seed, so none is rounded stochastically; draw from call.seed(), "
     "the framework's generator, or a generator or key among the arguments"},
    {"quantiser_range",
     "{} cannot hold the smallest values beside the largest, and the errors go when those are set "
     "to "
     "zero; use inputs of a narrower range"},
    {"max_resolution", "{}; allow a coarser one, or check the kernel in a wider dtype"},
    {"another_function", "most outputs are unrelated to the true ones"},
    {"sparse_upstream",
     "it shows with an upstream gradient that has {}; look for a term that a sum drops, doubles or "
     "weighs wrongly"},
    {"varied_inputs",
     "it shows once the constant {} is varied, which hides it at the given inputs"},
    {"exact_values",
     "it shows at values that {} holds exactly; if the kernel rotates its operands, quantises what "
     "it has computed, or has a fixed scale, declare that it quantises intermediates"},
    {"spread_values",
     "it shows at values that are spread between the levels, where rounding has little bias; look "
     "at how values are scaled and rounded"},
    {"mean_over_seeds", "it shows in the mean over {}"},
    {"undeclared_quantisation", "the errors are those of a kernel that {}"},
    {"matches_own_forward",
     "the backward kernel is right for the forward kernel, and both differ from the reference; "
     "mend the forward kernel first, or the reference"},
    {"flat_function",
     "the function's slope in {} is zero almost everywhere, and the kernel's is not; if that is "
     "meant, as in a "
     "straight-through estimator, give a surrogate"},
});
static_assert(kWordings.size() == static_cast<std::size_t>(Reason::FlatFunction) + 1);

const Wording& wording_of(Reason reason) { return kWordings.at(static_cast<std::size_t>(reason)); }

}  // namespace

std::string to_string(Reason reason) { return std::string(wording_of(reason).name); }

std::string sentence(Reason reason, std::string_view detail) {
  return fmt::format(fmt::runtime(wording_of(reason).sentence), detail);
}

}  // namespace gradcheck::detail

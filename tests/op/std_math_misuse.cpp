// Must not compile, and must give one error, which says what to write.
#include <cmath>

#include <gradcheck/gradcheck.hpp>

const gradcheck::Op op =
    gradcheck::Op("exp").with_elementwise_reference([](auto x) { return std::exp(x); });

#include <gradcheck/eigen.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

bool agrees_to_48_digits(const Real& value, const char* digits) {
  return math::abs(value / Real(digits) - 1) < 1e-48;
}

// The digits are mpmath's.
TEST_CASE("Real's functions are right to 48 digits") {
  struct Row {
    Real (*function)(const Real&);
    double x;
    const char* digits;
  };
  const std::vector<Row> rows{
      {math::sqrt, 0.75, "0.866025403784438646763723170752936183471402626905190314"},
      {math::cbrt, 0.75, "0.908560296416069829445605878163630251214105231570609836"},
      {math::exp, 0.75, "2.11700001661267466854536981983709561013449158470240342"},
      {math::exp2, 0.75, "1.68179283050742908606225095246642979008006852471356902"},
      {math::expm1, 0.75, "1.11700001661267466854536981983709561013449158470240342"},
      {math::log, 0.75, "-0.287682072451780927439219005993827431503509710897761057"},
      {math::log2, 0.75, "-0.41503749927884381854626105605218349124018559230751894"},
      {math::log10, 0.75, "-0.124938736608299953132449886193870744336250898733521218"},
      {math::log1p, 0.75, "0.55961578793542268627088850052682659348608446086135068"},
      {math::sin, 0.75, "0.681638760023334166733241952779893935338382394659229909"},
      {math::cos, 0.75, "0.731688868873820886311838753000084543840541276050772483"},
      {math::tan, 0.75, "0.931596459944072461165202756573936428188691339972218997"},
      {math::asin, 0.75, "0.848062078981481008052944338998418080073366213263112643"},
      {math::acos, 0.75, "0.722734247813415611178377352641333362025218486424440268"},
      {math::atan, 0.75, "0.643501108793284386802809228717322638041510591115312383"},
      {math::sinh, 0.75, "0.82231673193582998070366163444691384858214400278296337"},
      {math::cosh, 0.75, "1.29468328467684468784170818539018176155234758191944005"},
      {math::tanh, 0.75, "0.635148952387287319214434357312496495092481687161809233"},
      {math::asinh, 0.75, "0.693147180559945309417232121458176568075500134360255254"},
      {math::atanh, 0.75, "0.972955074527656652552676371721589864818542364790930594"},
      {math::erf, 0.75, "0.711155633653515131598937834591410777374205954096537232"},
      {math::erfc, 0.75, "0.288844366346484868401062165408589222625794045903462768"},
      {math::lgamma, 0.75, "0.203280951431295371481432971862429699759667314982578648"},
      {math::tgamma, 0.75, "1.22541670246517764512909830336289052685123924810807061"},
      {math::acosh, 1.25, "0.693147180559945309417232121458176568075500134360255254"},
      {math::exp, -700.5, "5.98019611863979120641210733049510004798077289264143029e-305"},
      {math::expm1, 8.470329472543003e-22,
       "8.47032947254300339068681233086509115221548177621878173e-22"},
      {math::log, 1.0000000000009095,
       "0.000000000000909494701772514647608762799434692470904243110457902307"},
      {math::log, 1e+300, "690.775527898213705257902196660513681150659990441493232"},
      {math::tanh, -8.673617379884035e-19,
       "-8.67361737988403547205962240695953368923114851066715849e-19"},
      {math::erf, -3.875, "-0.999999957486055917508877971000762000603123752289789018"},
      {math::erfc, 3.875, "0.0000000425139440824911220289992379993968762477102109815660651"},
      {math::erfc, 9.5, "3.76921448565487994167708732104732196962089308348900591e-41"},
      {math::sin, 1000.0, "0.826879540532002560255887429109218141212724967847788321"},
  };
  for (const Row& row : rows) {
    CAPTURE(row.x, row.digits);
    CHECK(agrees_to_48_digits(row.function(row.x), row.digits));
  }
  CHECK(agrees_to_48_digits(math::pi<Real>(),
                            "3.14159265358979323846264338327950288419716939937510582"));
  CHECK(agrees_to_48_digits(math::pow(Real(0.75), 2.5),
                            "0.487139289628746738804594283548526603202663977634169552"));
  CHECK(agrees_to_48_digits(math::atan2(Real(-1), -2),
                            "-2.67794504458898712224838715181828848216863234508898556"));
}

TEST_CASE("Real follows double everywhere, at the edges of each domain too") {
  const Values points{0, 1,     -1,  0.5, -0.5,     1.5,       -2.5,
                      3, 1e-30, -40, 1e3, HUGE_VAL, -HUGE_VAL, std::nan("")};
  const auto same = [](const Real& precise, double plain) {
    const auto rounded = static_cast<double>(precise);
    return rounded == plain || (std::isnan(rounded) && std::isnan(plain)) ||
           std::abs(rounded - plain) <= 1e-14 * std::abs(plain) + 1e-50;
  };
#define CHECK_FOLLOWS(f)                       \
  for (const double x : points) {              \
    CAPTURE(x);                                \
    CHECK(same(math::f(Real(x)), math::f(x))); \
  }
  CHECK_FOLLOWS(abs);
  CHECK_FOLLOWS(floor);
  CHECK_FOLLOWS(ceil);
  CHECK_FOLLOWS(trunc);
  CHECK_FOLLOWS(round);
  CHECK_FOLLOWS(sqrt);
  CHECK_FOLLOWS(cbrt);
  CHECK_FOLLOWS(exp);
  CHECK_FOLLOWS(expm1);
  CHECK_FOLLOWS(log);
  CHECK_FOLLOWS(log1p);
  CHECK_FOLLOWS(sin);
  CHECK_FOLLOWS(cos);
  CHECK_FOLLOWS(tan);
  CHECK_FOLLOWS(asin);
  CHECK_FOLLOWS(acos);
  CHECK_FOLLOWS(atan);
  CHECK_FOLLOWS(sinh);
  CHECK_FOLLOWS(cosh);
  CHECK_FOLLOWS(tanh);
  CHECK_FOLLOWS(asinh);
  CHECK_FOLLOWS(acosh);
  CHECK_FOLLOWS(atanh);
  CHECK_FOLLOWS(erf);
  CHECK_FOLLOWS(erfc);
  CHECK_FOLLOWS(lgamma);
  CHECK_FOLLOWS(tgamma);
  for (const double a : points) {
    for (const double b : points) {
      CAPTURE(a, b);
      CHECK(same(Real(a) + b, a + b));
      CHECK(same(Real(a) * b, a * b));
      CHECK(same(Real(a) / b, a / b));
      CHECK(same(math::pow(Real(a), b), std::pow(a, b)));
      CHECK((Real(a) <=> b) == (a <=> b));
    }
  }
}

TEST_CASE("Real keeps what double loses") {
  CHECK(static_cast<double>(Real(1) + 0x1p-180 - 1) == 0x1p-180);
  CHECK(Real() == 0);
  CHECK(math::isfinite(math::log(Real(1.5) + 0x1p-80)));
  CHECK(math::max(Real(-2), 0) == 0);
  CHECK_ERROR(Real("two"), "cannot read 'two'");
}

TEST_CASE("Real is an Eigen scalar") {
  Eigen::Matrix<Real, 2, 2> matrix;
  matrix << 1, 1, 1, Real(1) + 1e-40;
  const Eigen::Matrix<Real, 2, 1> column = matrix * Eigen::Matrix<Real, 2, 1>(-1, 1);
  CHECK(std::abs(static_cast<double>(column.norm()) / 1e-40 - 1) < 1e-15);
  CHECK(matrix.array().exp()(0, 0) == math::exp(Real(1)));
}

}  // namespace
}  // namespace gradcheck::testing

// Converts a file's tensors to and from the 8-bit floats, for test_float8.py.
#include <gradcheck/io/safetensors.hpp>

int main(int argc, char** argv) {
  using namespace gradcheck;
  if (argc != 3) return 2;
  const NamedTensors given = read_safetensors(argv[1]);
  const Tensor& values = given.at("values");
  NamedTensors results;
  const auto add = [&]<class T>(T) {
    const DType dtype = DTypeOf<T>::value;
    const std::string name = to_string(dtype);
    Tensor saturated(dtype, values.shape());
    for (Index i = 0; i < values.size(); ++i) saturated.data<T>()[i] = T::saturated(values.at(i));
    results.emplace(name + " saturated", saturated);
    results.emplace(name + " rounded", values.to(dtype));
    results.emplace(name + " widened", given.at(name).to(DType::F32));
  };
  add(Float8E4M3());
  add(Float8E5M2());
  write_safetensors(argv[2], results);
}

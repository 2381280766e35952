// Reads a .npy or safetensors file and writes it again, for test_files.py.
#include <gradcheck/io/npy.hpp>
#include <gradcheck/io/safetensors.hpp>

int main(int argc, char** argv) {
  using namespace gradcheck;
  if (argc != 3) return 2;
  if (std::string_view(argv[1]).ends_with(".npy")) {
    write_npy(argv[2], read_npy(argv[1]));
    return 0;
  }
  TensorFileMetadata metadata;
  const NamedTensors tensors = read_safetensors(argv[1], metadata);
  write_safetensors(argv[2], tensors, metadata);
}

#include <cerrno>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <gradcheck/core/error.hpp>
#include <gradcheck/io/mapped_file.hpp>

namespace gradcheck::detail {

MappedFile MappedFile::open(const std::filesystem::path& path) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) throw Error("expected a file, not a pipe or a device");
  if (error) throw Error(error.message());

  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw Error(std::generic_category().message(errno));
  void* const first =
      size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int cause = errno;
  close(descriptor);
  if (first == MAP_FAILED) throw Error("cannot map it: " + std::generic_category().message(cause));
  if (size == 0) return {};
  return {{static_cast<const char*>(first), size},
          std::shared_ptr<void>(first, [size](void* mapped) { munmap(mapped, size); })};
}

}  // namespace gradcheck::detail

#include "ucs/sys/mapping.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ucs/util/error.h"

namespace ucs {

size_t page_size() { return static_cast<size_t>(getpagesize()); }

Descriptor make_sealed_file(const char* label, size_t size) {
  // The kernel would answer with a fatal signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    throw Error(UCS_ERR_SHMEM_SEGMENT,
                "cannot create {} bytes of shared memory (the file size limit RLIMIT_FSIZE is {} bytes; raise it with "
                "'ulimit -f')",
                size, limit.rlim_cur);
  }
  Descriptor file(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING), "cannot create shared memory");
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno("cannot size shared memory");
  }
  return file;
}

Mapping::Mapping(void* address, size_t size, int protection, int flags, int fd, size_t offset)
    : data_(mmap(address, size, protection, flags, fd, static_cast<off_t>(offset))), size_(size) {
  if (data_ == MAP_FAILED) throw_errno("cannot map memory");
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

Mapping Mapping::of_sealed_file(const Descriptor& file, size_t size, int protection, bool inheritable) {
  struct stat facts {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &facts) != 0 ||
      static_cast<size_t>(facts.st_size) < size) {
    throw Error(UCS_ERR_SHMEM_SEGMENT, "the peer's shared memory is unsealed or too short");
  }
  Mapping mapping(nullptr, size, protection, MAP_SHARED, file.get());
  if (!inheritable) madvise(mapping.data_, size, MADV_DONTFORK);
  return mapping;
}

}  // namespace ucs

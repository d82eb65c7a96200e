// A module of a version that there never was, with nothing behind that number.
#include <stdint.h>

__attribute__((visibility("default"))) const uint64_t* sluice_module(void) {
  static const uint64_t version = 0;
  return &version;
}

// Precompiled, and given to every GoogleTest file by the build. Only system headers belong here, and a file still
// includes what it uses. (No "#pragma once": GCC warns about it in a header compiled by itself.)
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

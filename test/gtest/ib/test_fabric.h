// Test devices for the length of one test.
#pragma once

#include <gtest/gtest.h>

#include "ib/device/fabric.h"

namespace test_verbs {

// Fails the test at any breach or leak, so it must outlive whatever uses the devices.
class TestFabric {
 public:
  explicit TestFabric(const Plan& plan = Plan()) { install(plan); }
  TestFabric(const TestFabric&) = delete;
  ~TestFabric() {
    install(Plan(0));
    for (const std::string& breach : take_breaches()) ADD_FAILURE() << "breach of the verbs specification: " << breach;
  }
};

}  // namespace test_verbs

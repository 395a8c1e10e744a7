// The part of OpenCL 1.2 that the runtime calls, declared here so that building needs no headers and no loader.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/on_demand.hpp"

namespace nt::runtime::opencl {

using Result = int32_t;
using Handle = void*;
using Flags = uint64_t;

enum : Result { allocation_failure = -4, out_of_host_memory = -6, invalid_buffer_size = -61 };
enum Property : uint32_t {
  device_type = 0x1000,
  compute_units = 0x1002,
  work_group_size = 0x1004,
  float_config = 0x101B,
  local_bytes = 0x1023,
  device_name = 0x102B,
  device_extensions = 0x1030,
  build_log = 0x1183,
  kernel_work_group_size = 0x11B0,
  started_ns = 0x1282,
  ended_ns = 0x1283,
};
constexpr Flags cpu_device = 1 << 1, all_devices = 0xFFFFFFFF, profiling = 1 << 1, read_write = 1;
constexpr Flags rounds_division_correctly = 1 << 7;

struct Loader {
  OnDemand library;

  Result (*platforms)(uint32_t, Handle*, uint32_t*) = library["clGetPlatformIDs"];
  Result (*devices)(Handle, Flags, uint32_t, Handle*, uint32_t*) = library["clGetDeviceIDs"];
  Result (*device_info)(Handle, Property, size_t, void*, size_t*) = library["clGetDeviceInfo"];
  Handle (*create_context)(const intptr_t*, uint32_t, const Handle*, void*, void*,
                           Result*) = library["clCreateContext"];
  Handle (*create_queue)(Handle, Handle, Flags, Result*) = library["clCreateCommandQueue"];
  Handle (*create_buffer)(Handle, Flags, size_t, void*, Result*) = library["clCreateBuffer"];
  Handle (*create_program)(Handle, uint32_t, const char**, const size_t*,
                           Result*) = library["clCreateProgramWithSource"];
  Result (*build)(Handle, uint32_t, const Handle*, const char*, void*, void*) = library["clBuildProgram"];
  Result (*build_info)(Handle, Handle, Property, size_t, void*, size_t*) = library["clGetProgramBuildInfo"];
  Handle (*create_kernel)(Handle, const char*, Result*) = library["clCreateKernel"];
  Result (*kernel_info)(Handle, Handle, Property, size_t, void*, size_t*) = library["clGetKernelWorkGroupInfo"];
  Result (*set_argument)(Handle, uint32_t, size_t, const void*) = library["clSetKernelArg"];
  Result (*launch)(Handle, Handle, uint32_t, const size_t*, const size_t*, const size_t*, uint32_t, const Handle*,
                   Handle*) = library["clEnqueueNDRangeKernel"];
  Result (*write)(Handle, Handle, uint32_t, size_t, size_t, const void*, uint32_t, const Handle*,
                  Handle*) = library["clEnqueueWriteBuffer"];
  Result (*read)(Handle, Handle, uint32_t, size_t, size_t, void*, uint32_t, const Handle*,
                 Handle*) = library["clEnqueueReadBuffer"];
  Result (*copy)(Handle, Handle, Handle, size_t, size_t, size_t, uint32_t, const Handle*,
                 Handle*) = library["clEnqueueCopyBuffer"];
  Result (*fill)(Handle, Handle, const void*, size_t, size_t, size_t, uint32_t, const Handle*,
                 Handle*) = library["clEnqueueFillBuffer"];
  Result (*finish)(Handle) = library["clFinish"];
  Result (*event_info)(Handle, Property, size_t, void*, size_t*) = library["clGetEventProfilingInfo"];
  Result (*release_context)(Handle) = library["clReleaseContext"];
  Result (*release_queue)(Handle) = library["clReleaseCommandQueue"];
  Result (*release_buffer)(Handle) = library["clReleaseMemObject"];
  Result (*release_program)(Handle) = library["clReleaseProgram"];
  Result (*release_kernel)(Handle) = library["clReleaseKernel"];
  Result (*release_event)(Handle) = library["clReleaseEvent"];
};

/// Opens it on the first call.
inline const Loader& loader() {
  static const Loader opened = [] {
    if (void* handle = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL)) return Loader{{handle, "the OpenCL loader"}};
    throw Error(NETTUNE_UNSUPPORTED_DEVICE,
                std::string("there is no OpenCL loader (") + dlerror() +
                    ")\n  install one and a driver, such as Debian's ocl-icd-libopencl1 and intel-opencl-icd");
  }();
  return opened;
}

/// Throws unless the call, which was made in order `to` do something, succeeded.
inline void check(Result result, const char* to) {
  if (result == 0) return;
  const bool no_room = result == allocation_failure || result == out_of_host_memory || result == invalid_buffer_size;
  throw Error(no_room ? NETTUNE_SYSTEM_ERROR : NETTUNE_DEVICE_ERROR,
              std::string("the device failed to ") + to + (no_room ? ": too little memory" : "") + " (OpenCL error " +
                  std::to_string(result) + ")");
}

}  // namespace nt::runtime::opencl

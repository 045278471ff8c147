"""Checks a stand-in through cuda-python or hip-python. Usage: standin_bindings.py cuda|hip"""

import ctypes
import sys


def must(result):
    assert result[0] == 0, result
    return result[-1]


def check_cuda():
    from cuda.bindings import driver as cu

    must(cu.cuInit(0))
    must(cu.cuCtxSetCurrent(must(cu.cuDevicePrimaryCtxRetain(must(cu.cuDeviceGet(1))))))
    assert int(must(cu.cuCtxGetDevice())) == 1
    stream = must(cu.cuStreamCreate(1))
    host, device = must(cu.cuMemAllocHost(8)), must(cu.cuMemAlloc(8))
    must(cu.cuMemsetD16Async(device, 0x6261, 4, 0))
    must(cu.cuStreamSynchronize(0))

    plane = cu.CUDA_MEMCPY2D()
    plane.srcMemoryType, plane.srcHost = cu.CUmemorytype.CU_MEMORYTYPE_HOST, host
    plane.dstMemoryType, plane.dstDevice = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, device
    plane.srcPitch, plane.dstPitch, plane.WidthInBytes, plane.Height = 1, 4, 1, 2
    ctypes.memmove(host, b"XY", 2)
    function = must(cu.cuModuleGetFunction(must(cu.cuModuleLoadData(b"any image")), b"scale"))

    must(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    must(cu.cuMemcpy2DAsync(plane, stream))
    must(cu.cuLaunchKernel(function, 1, 1, 1, 8, 1, 1, 0, stream, ((device,), (None,)), 0))
    must(cu.cuMemcpyDtoHAsync(host, device, 8, stream))
    graph = must(cu.cuStreamEndCapture(stream))
    must(cu.cuGraphLaunch(must(cu.cuGraphInstantiate(graph, 0)), stream))
    must(cu.cuCtxSynchronize())
    assert cu.cuMemsetD8(device, 0, 9)[0].name == "CUDA_ERROR_INVALID_VALUE"
    return ctypes.string_at(host, 8)


def check_hip():
    from hip import hip

    must(hip.hipSetDevice(1))
    assert must(hip.hipCtxGetDevice()) == 1
    stream = must(hip.hipStreamCreateWithFlags(1))
    host, device = must(hip.hipHostMalloc(8, 0)), must(hip.hipMalloc(8))
    must(hip.hipMemsetD16Async(device, 0x6261, 4, None))
    must(hip.hipStreamSynchronize(None))

    plane = hip.hip_Memcpy2D()
    plane.srcMemoryType, plane.srcHost = hip.hipMemoryType.hipMemoryTypeHost, host
    plane.dstMemoryType, plane.dstDevice = hip.hipMemoryType.hipMemoryTypeDevice, device
    plane.srcPitch, plane.dstPitch, plane.WidthInBytes, plane.Height = 1, 4, 1, 2
    ctypes.memmove(int(host), b"XY", 2)
    function = must(hip.hipModuleGetFunction(must(hip.hipModuleLoadData(b"any image")), b"scale"))

    must(hip.hipStreamBeginCapture(stream, hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal))
    must(hip.hipMemcpyParam2DAsync(plane, stream))
    must(hip.hipModuleLaunchKernel(function, 1, 1, 1, 8, 1, 1, 0, stream, None, (device,)))
    must(hip.hipMemcpyDtoHAsync(host, device, 8, stream))
    graph = must(hip.hipStreamEndCapture(stream))
    must(hip.hipGraphLaunch(must(hip.hipGraphInstantiateWithFlags(graph, 0)), stream))
    must(hip.hipDeviceSynchronize())
    assert hip.hipMemsetD8(device, 0, 9)[0].name == "hipErrorInvalidValue"
    return ctypes.string_at(int(host), 8)


print({"cuda": check_cuda, "hip": check_hip}[sys.argv[1]]().decode())

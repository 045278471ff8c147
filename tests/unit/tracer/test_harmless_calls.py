"""Which functions of the GPU libraries may run unrecorded without leaving a gap."""

import pytest

from hazard_trace.tracer.harmless_calls import is_harmless

# For each library: calls that set work up, and calls of much the same spelling that do some.
CALLS = {
    "runtime": (
        """cudaMemPrefetchAsync_v2 cuMemPrefetchBatchAsync_ptsz hipMemAdvise cudaGraphUpload
        cudaCreateChannelDesc cuMemHostGetFlags hipDrvPointerGetAttributes""",
        """cudaMemDiscardAndPrefetchBatchAsync cudaCreateTextureObject cudaIpcOpenMemHandle
        cudaMalloc3D cuPointerSetAttribute cuMemUnmap cudaMemcpyToArray cudaGraphAddKernelNode""",
    ),
    "blas": (
        """cublasSetPointerMode_v2 cublasLtMatmulDescInit_internal hipblasLtDestroy
        rocblas_create_handle rocblas_get_version_string_size""",
        """cublasSgemm cublasSgetrfBatched cublasLtMatrixTransform rocblas_sgemm rocblas_set_stream
        rocblas_set_matrix cublasSetFixedPointEmulationMantissaBitCountPointer""",
    ),
    "dnn": (
        """cudnnCreate cudnnSetStream cudnnSetTensor4dDescriptorEx cudnnSetRNNDescriptor_v8
        cudnnGetConvolutionForwardWorkspaceSize cudnnGetConvolutionForwardAlgorithm_v7
        cudnnBackendFinalize miopenCreateWithStream miopenConvolutionForwardGetWorkSpaceSize""",
        """cudnnSetTensor cudnnSetDropoutDescriptor cudnnFindConvolutionForwardAlgorithmEx
        cudnnBackendExecute miopenSetDropoutDescriptor miopenGetRNNLayerParam miopenSetTensor""",
    ),
    "fft": (
        "cufftPlan2d cufftMakePlanMany64 hipfftSetStream cufftGetSize1d rocfft_plan_create",
        "cufftExecC2C cufftXtMemcpy hipfftExecR2C rocfft_execute",
    ),
    "rand": (
        "curandCreateGenerator hiprandSetPseudoRandomGeneratorSeed rocrand_set_stream",
        "curandGenerateUniform hiprandGenerate rocrand_generate_normal",
    ),
    "solver": (
        "cusolverDnCreate cusolverDnSgetrf_bufferSize hipsolverSetStream rocsolver_create_rfinfo",
        "cusolverDnSgetrf cusolverDnXsyevjGetResidual hipsolverDnSpotrf rocsolver_sgetrf",
    ),
    "sparse": (
        """cusparseCreateCsr cusparseSpMM_bufferSize cusparseCsrSetPointers hipsparseDestroyDnMat
        rocsparse_create_csr_descr""",
        """cusparseSpMM cusparseSpMM_preprocess cusparseCreateIdentityPermutation
        rocsparse_create_identity_permutation rocsparse_spmv""",
    ),
    "hsa": (
        "hsa_init hsa_agent_get_info hsa_iterate_agents hsa_amd_agent_iterate_memory_pools",
        "hsa_memory_copy hsa_queue_create hsa_signal_wait_scacquire hsa_amd_memory_fill",
    ),
}


@pytest.mark.parametrize("library", CALLS)
def test_setting_work_up_is_harmless_and_doing_it_is_not(library):
    set_up, work = (names.split() for names in CALLS[library])

    assert [name for name in set_up + work if is_harmless(name)] == set_up

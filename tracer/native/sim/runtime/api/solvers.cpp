// cuSOLVER's dense solvers, and cuBLAS's batched ones. Each is a kernel on its handle's stream, and
// is skipped.
#include <utility>

#include "sim/runtime/api/blas_handle.h"
#include "sim/runtime/api/exports.h"

#ifndef HAZARD_HIP
namespace hazard::standin {
namespace {

void solve(Blas& handle) {
    submit(resolve(handle.stream), {WorkKind::Kernel});
}

// Functions whose results follow `Unread` parameters after the handle.
template <class Unread, class... Results> struct SolverResults;
template <size_t... Unread, class... Results>
struct SolverResults<std::index_sequence<Unread...>, Results...> {
    template <size_t> using Any = Word;

    static void need_no_workspace(Blas&, Any<Unread>..., Results&... sizes) { ((sizes = 0), ...); }

    static void solve_and_succeed(Blas& handle, Any<Unread>..., Results&... errors) {
        solve(handle);
        ((errors = 0), ...);
    }
};

template <size_t Index, class... Results>
using ResultsAt = SolverResults<std::make_index_sequence<Index - 1>, Results...>;

} // namespace

#define SOLVER_CALL(name, ...) EXPORT(Blas, cusolverDn##name, __VA_ARGS__)
SOLVER_CALL(Create, create<Blas>)
SOLVER_CALL(Destroy, destroy<Blas>)
SOLVER_CALL(SetStream, [](Blas& handle, Stream* stream) { handle.stream = stream; })

// MAGMA, which older releases of PyTorch solve with, keeps a handle of cuSPARSE in every queue.
EXPORT(Blas, cusparseCreate, create<Blas>)
EXPORT(Blas, cusparseDestroy, destroy<Blas>)
EXPORT(Blas, cusparseSetStream, like::cusolverDnSetStream)

// Settings are not kept.
#define SOLVER_SETTINGS(name)                                                                      \
    SOLVER_CALL(Create##name, [](void*& settings) { settings = &state(); })                        \
    SOLVER_CALL(Destroy##name, do_nothing)
SOLVER_SETTINGS(Params)
SOLVER_SETTINGS(GesvdjInfo)
SOLVER_SETTINGS(SyevjInfo)
SOLVER_CALL(XgesvdjSetMaxSweeps, do_nothing)
SOLVER_CALL(XgesvdjSetSortEig, do_nothing)
SOLVER_CALL(XgesvdjSetTolerance, do_nothing)
SOLVER_CALL(XsyevjSetSortEig, do_nothing)

// `at` is the index of the size among the parameters of name_bufferSize.
#define SOLVER(name, at, ...)                                                                      \
    SOLVER_CALL(name, solve)                                                                       \
    SOLVER_CALL(name##_bufferSize, ResultsAt<at, __VA_ARGS__>::need_no_workspace)
#define TYPED_SOLVERS(real, complex, at)                                                           \
    SOLVER(S##real, at, int)                                                                       \
    SOLVER(D##real, at, int) SOLVER(C##complex, at, int) SOLVER(Z##complex, at, int)
#define FOR_EACH_TYPE(CALL, name, ...)                                                             \
    CALL(S##name, __VA_ARGS__)                                                                     \
    CALL(D##name, __VA_ARGS__) CALL(C##name, __VA_ARGS__) CALL(Z##name, __VA_ARGS__)

FOR_EACH_TYPE(SOLVER, getrf, 5, int)
FOR_EACH_TYPE(SOLVER, potrf, 5, int)
FOR_EACH_TYPE(SOLVER, geqrf, 5, int)
FOR_EACH_TYPE(SOLVER, gesvd, 3, int)
FOR_EACH_TYPE(SOLVER, gesvdj, 12, int)
FOR_EACH_TYPE(SOLVER, gesvdjBatched, 11, int)
TYPED_SOLVERS(orgqr, ungqr, 7)
TYPED_SOLVERS(ormqr, unmqr, 11)
TYPED_SOLVERS(syevd, heevd, 7)
TYPED_SOLVERS(syevj, heevj, 7)
TYPED_SOLVERS(syevjBatched, heevjBatched, 7)
SOLVER(Xpotrf, 8, size_t, size_t)
SOLVER(Xgeqrf, 10, size_t, size_t)
SOLVER(Xsyevd, 11, size_t, size_t)
SOLVER(XsyevBatched, 11, size_t, size_t)

SOLVER_CALL(Xpotrs, solve)
FOR_EACH_TYPE(SOLVER_CALL, getrs, solve)
FOR_EACH_TYPE(SOLVER_CALL, potrs, solve)
FOR_EACH_TYPE(SOLVER_CALL, potrfBatched, solve)
FOR_EACH_TYPE(SOLVER_CALL, potrsBatched, solve)
FOR_EACH_TYPE(CUBLAS_CALL, getrfBatched, solve)
FOR_EACH_TYPE(CUBLAS_CALL, getrsBatched, ResultsAt<9, int>::solve_and_succeed)
FOR_EACH_TYPE(CUBLAS_CALL, geqrfBatched, ResultsAt<6, int>::solve_and_succeed)
FOR_EACH_TYPE(CUBLAS_CALL, gelsBatched, ResultsAt<9, int>::solve_and_succeed)

} // namespace hazard::standin
#endif

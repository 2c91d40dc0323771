import numpy  # noqa: F401
import threadpoolctl

from keras_attr.blas import on_one_blas_thread


def threads():
    libraries = threadpoolctl.threadpool_info()
    return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_holder_has_left():
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threads()
        with on_one_blas_thread:
            assert on_one_blas_thread(threads)() == {1}
            assert threads() == {1}
        assert threads() == before

"""Numba's decorators, for every kernel. Numba is slow to import, so it loads at the first call."""

import logging
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from typing import Any, cast

_COMPILE_NOTICE = (
    "howsparse is compiling its numerical kernels. This takes a few seconds, once per installation."
)


class _LazyKernel:
    """A function that is passed to Numba when Python or another kernel first calls it."""

    def __init__(self, function: Callable[..., Any], build: Callable[[Any], Any]) -> None:
        update_wrapper(self, function)
        self._build = partial(build, function)

    @cached_property
    def _dispatcher(self) -> Any:
        return self._build()

    @property
    def _numba_type_(self) -> Any:
        """The attribute from which Numba infers the type of a global name in a kernel."""
        from numba.core.registry import cpu_target

        return cpu_target.typing_context.resolve_value_type(self._dispatcher)

    def __getattr__(self, name: str) -> Any:
        # Numba reads these two from a global name to inline its function.
        if name in ("targetoptions", "py_func"):
            return getattr(self._dispatcher, name)
        raise AttributeError(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._dispatcher(*args, **kwargs)

    def __reduce__(self) -> str:
        # Pickle by qualified name, as for a function.
        return cast(Any, self).__qualname__


class _Compiler:
    def __init__(self, cache: bool = False, **options: Any) -> None:
        self._cache, self._options = (
            cache,
            {"error_model": "numpy", "no_cfunc_wrapper": True, **options},
        )

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        return cast(F, _LazyKernel(function, self._build_dispatcher))

    def _build_dispatcher(self, function: Any) -> Any:
        from numba import njit

        _register_notice()
        try:
            return njit(function, cache=self._cache, **self._options)
        except RuntimeError:
            # Numba found no writable cache directory, so each process compiles again.
            return njit(function, **self._options)


@cache
def _register_notice() -> None:
    """Log one message when the first kernel is compiled, and not loaded from Numba's cache."""
    from numba.core import event

    class CompileListener(event.Listener):
        has_logged = False

        def on_start(self, started: Any) -> None:
            module = started.data["dispatcher"].py_func.__module__
            if not self.has_logged and str(module).startswith("howsparse."):
                self.has_logged = True
                logging.getLogger("howsparse").warning(_COMPILE_NOTICE)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", CompileListener())


def define_intrinsic(definition: Callable[..., Any]) -> Any:
    """Numba's ``intrinsic`` decorator, for a function that emits LLVM instructions."""

    def build_intrinsic(function: Any) -> Any:
        from numba.core.registry import cpu_target
        from numba.extending import intrinsic

        built = intrinsic(function)
        cpu_target.typing_context.refresh()
        return built

    return _LazyKernel(definition, build_intrinsic)


compiled = _Compiler(cache=True, nogil=True, fastmath=True)
"""For kernels whose input is finite."""
compiled_with_nan = _Compiler(cache=True, nogil=True, fastmath={"reassoc", "contract"})
"""Sums may be reordered, so that they vectorise, but NaN and infinity still propagate."""
compiled_in_place = _Compiler(cache=True, nogil=True, fastmath=True, _nrt=False)
"""For kernels that allocate no arrays. Without reference counting they compile much faster."""
inner = _Compiler(fastmath=True, _nrt=False, no_cpython_wrapper=True)
"""For steps that only kernels call, and that allocate no arrays."""
inlined = _Compiler(fastmath=True, _nrt=False, inline="always")
"""For a step with one call site. LLVM then optimises the steps that it calls only once."""
compiled_exactly = _Compiler(cache=True, nogil=True)
"""Every step rounds as it would in NumPy."""

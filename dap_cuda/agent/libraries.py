"""What each library needs so that the user's kernels can be debugged, and its own are not."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
import threading
from typing import TYPE_CHECKING, Any

from . import MAX_REGISTERS, UNGUARDED, link, triton_names, watch

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    Arguments = dict[str, Any]
    Wrapper = Callable[[Arguments, Callable[[], Any]], Any]

_numba_debugged: set[Any] = set()
_triton_lock = threading.RLock()


def around(owner: Any, name: str, *needed: str) -> Callable[[Wrapper], None]:
    """Wraps a function. The wrapper gets its arguments by name, to change, and a way to call it."""
    original = getattr(owner, name)
    signature = inspect.signature(original)
    if missing := set(needed) - set(signature.parameters):
        raise TypeError(f"{name} has no parameter {min(missing)}")

    def install(wrapper: Wrapper) -> None:
        @functools.wraps(original)
        def wrapped(*args: Any, **keywords: Any) -> Any:
            try:
                call = signature.bind(*args, **keywords)
            except TypeError:
                return original(*args, **keywords)
            call.apply_defaults()
            return wrapper(call.arguments, lambda: original(*call.args, **call.kwargs))

        setattr(owner, name, wrapped)

    return install


def cupy_compiler(module: Any) -> None:
    @around(module, "_compile_with_cache_cuda", "source", "options", "backend")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        backend, text, given = arguments["backend"], arguments["source"], arguments["options"]
        # Jitify must see the text as it is. The adapter names it when it reaches NVRTC.
        uses_jitify = arguments.get("jitify") or "-DCUPY_USE_JITIFY" in given

        def prepare(may_guard: bool) -> str:
            (source,), options = _build([text], given, backend, [], may_guard and not uses_jitify)
            arguments.update(source=text if uses_jitify else source, options=tuple(options))
            return source

        attempt = functools.partial(_with_fallback, prepare, call)
        return attempt() if backend == "nvrtc" else _reporting_errors(attempt)

    link.keep_cache("CUPY_CACHE_DIR")


def cuda_core_cache(module: Any) -> None:
    @around(module.FileStreamProgramCache, "__init__", "path")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        # Another worker's binary would spare this one the compile that its debug session must see.
        name = _digest((arguments["path"], os.getpid()))
        arguments["path"] = os.path.join(watch.RUN_FOLDER, "cuda-core", name)
        return call()


def pycuda_compiler(module: Any) -> None:
    @around(module, "compile_plain", "source", "options", "cache_dir")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        text, given = str(arguments["source"]), arguments["options"]

        def prepare(may_guard: bool) -> str:
            (source,), arguments["options"] = _build([text], given, "nvcc", [], may_guard)
            arguments["source"] = source
            return source

        arguments["cache_dir"] = arguments["cache_dir"] and link.cache_folder("PYCUDA_CACHE_DIR")
        return _reporting_errors(lambda: _with_fallback(prepare, call))

    link.keep_cache("PYCUDA_CACHE_DIR")


def torch_extensions(module: Any) -> None:
    shared = ("extra_cflags", "extra_cuda_cflags", "extra_include_paths", "build_directory")

    def build(arguments: Arguments, texts: list[str], files: list[str]) -> list[str]:
        options = arguments["extra_cuda_cflags"] or []
        texts, arguments["extra_cuda_cflags"] = _build(texts, options, "nvcc", files)
        if "-g" in arguments["extra_cuda_cflags"]:
            arguments["extra_cflags"] = [*(arguments["extra_cflags"] or []), "-g", "-O0"]
        link.restore_cache_variables()
        if own := arguments["build_directory"]:
            own = os.path.abspath(own)
            folder = os.path.join(link.cache_folder("TORCH_EXTENSIONS_DIR"), "moved", _digest(own))
            os.makedirs(folder, exist_ok=True)
            arguments["build_directory"] = folder
            arguments["extra_include_paths"] = [own, *(arguments["extra_include_paths"] or [])]
        return texts

    @around(module, "load_inline", "cpp_sources", "cuda_sources", *shared)
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        host, device = _listed(arguments["cpp_sources"]), _listed(arguments["cuda_sources"])
        texts = build(arguments, host + device, [])
        # The bindings that PyTorch adds are no part of the last text.
        arguments["cpp_sources"] = [*texts[: len(host)], '#line 1 "torch_bindings"']
        arguments["cuda_sources"] = texts[len(host) :]
        return _reporting_errors(call)

    @around(module, "load", "sources", *shared)
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        build(arguments, [], [os.path.abspath(each) for each in _listed(arguments["sources"])])
        return call()


def numba_dispatcher(module: Any) -> None:
    dispatcher = module.CUDADispatcher

    @around(dispatcher, "__init__", "py_func", "targetoptions")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        options, level = arguments["targetoptions"], _level_of(arguments["py_func"])
        if level == "full" and not options.get("debug"):
            options.update(debug=True, opt=False, lineinfo=False)
            if options.get("lto") and not options.get("link"):
                options["lto"] = False
            if not (options.get("link") or options.get("launch_bounds")):
                asked = options.get("max_registers") or MAX_REGISTERS
                options["max_registers"] = min(asked, MAX_REGISTERS)
            _numba_debugged.add(arguments["py_func"])
        elif level == "lines" and not options.get("debug"):
            options["lineinfo"] = True
        return call()

    # With `debug`, each launch would wait for its kernel, and raise what a thread has raised.
    @around(module._Kernel, "__init__", "self", "py_func")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        call()
        if arguments["py_func"] in _numba_debugged:
            arguments["self"].debug = False

    # Its key leaves out the options, and the files of the functions that a kernel calls.
    @around(dispatcher, "enable_caching", "self")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        return None if _level_of(arguments["self"].py_func) else call()


def numba_compiler(module: Any) -> None:
    if not hasattr(module, "compile_extra"):
        return

    # With `debug`, Numba would raise on a division by zero where the program expects infinity.
    @around(module, "compile_extra", "func", "flags")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        if arguments["func"] in _numba_debugged:
            arguments["flags"].error_model = "numpy"
        return call()


def triton_compiler(module: Any) -> None:
    @around(module, "compile", "src")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        source = arguments["src"]
        level = _level_of(getattr(getattr(source, "fn", None), "fn", None))
        link.restore_cache_variables()
        if level:
            # Triton's key has each function's text and line, but not its file.
            files = sorted({*watch.loaded, source.fn.fn.__code__.co_filename})
            key = _digest((source.hash(), files))
            source.hash = lambda: key
        lines = {"TRITON_DISABLE_LINE_INFO": "0"} if level else {}
        with _triton_lock:
            if level == "full":
                # An error of the user's is raised again below. One of our making is not.
                unoptimised = {"DISABLE_PTXAS_OPT": "1", **triton_names.variables(), **lines}
                with contextlib.suppress(Exception), _environment(unoptimised):
                    return call()
            with _environment(lines):
                return call()

    link.keep_cache("TRITON_CACHE_DIR")


def triton_generator(module: Any) -> None:
    triton_names.install(module.CodeGenerator)


def warp_modules(module: Any) -> None:
    if "Module" not in vars(module):  # A stand-in that newer versions leave at the old place.
        return

    @around(module.Module, "register_kernel", "self", "kernel")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        options, function = arguments["self"].options, arguments["kernel"].func
        if level := _level_of(function):
            options.update({"mode": "debug"} if level == "full" else {"lineinfo": True})
            # Warp's key has each function's text, but not its file or line.
            path = function.__code__.co_filename
            options["dap_cuda"] = _digest((sorted(watch.loaded.items()), path, _modified(path)))
        return call()

    link.keep_cache("WARP_CACHE_PATH")


def warp_cache(module: Any) -> None:
    if "init_kernel_cache" not in vars(module):
        return

    @around(module, "init_kernel_cache", "path")
    def _(arguments: Arguments, call: Callable[[], Any]) -> Any:
        arguments["path"] = link.cache_folder("WARP_CACHE_PATH")
        return call()


def _build(
    texts: list[str], options: Any, compiler: str, files: list[str], may_guard: bool = False
) -> tuple[list[str], list[str]]:
    options = [str(each) for each in options]
    question = {"compiler": compiler, "files": files, "cwd": os.getcwd(), "may_guard": may_guard}
    targets = os.environ.get("TORCH_CUDA_ARCH_LIST", "") if compiler == "nvcc" else ""
    answer = link.ask("build", texts=texts, options=options, targets=targets, **question)
    return (answer["texts"], answer["options"]) if answer else (texts, options)


def _with_fallback(prepare: Callable[[bool], str], call: Callable[[], Any]) -> Any:
    """A breakpoint's condition that does not compile must not fail the program."""
    if UNGUARDED in prepare(True):
        # An error of the user's is raised again below.
        with contextlib.suppress(Exception):
            return call()
        prepare(False)
    return call()


def _reporting_errors(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        link.ask("failed", log=str(error))
        raise


def _level_of(function: Any) -> str | None:
    code = getattr(function, "__code__", None)
    return (
        _level_in(os.path.abspath(code.co_filename), _modified(code.co_filename)) if code else None
    )


@functools.lru_cache(maxsize=None)
def _level_in(path: str, modified: int) -> str | None:
    level: str | None = link.ask("function", path=path) if modified else None
    return level


def _modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [os.fspath(each) for each in value or []]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value

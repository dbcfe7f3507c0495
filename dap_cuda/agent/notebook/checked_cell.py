"""The program that `%%cuda_check` runs. Its argument is the folder that `copying.py` has filled."""

import os
import pickle
import sys


def main(folder: str) -> None:
    # The adapter looks there for a cell's variables.
    module = sys.modules["__main__"] = type(sys)("__main__")
    namespace = vars(module)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return namespace

    with open(os.path.join(folder, "cell"), "rb") as file:
        cell = pickle.load(file)
        sys.path[:] = [*cell["sys.path"], folder]
        # Before any kernel is compiled, so that its text is found in the cell that has it.
        for path in cell["cells"]:
            open(path, "rb").close()
        __import__("_dap_cuda_agent.link", fromlist=["ask"]).ask("cells", paths=cell["cells"])
        unpickler = Unpickler(file)
        for name in cell["names"]:
            namespace[name] = unpickler.load()
    sys.excepthook = _without_our_frames
    exec(compile(cell["source"], cell["path"], "exec"), namespace)


def _without_our_frames(kind: type, error: BaseException, stack: object) -> None:
    import traceback

    inner = error.__traceback__
    while inner and inner.tb_frame.f_code.co_filename == __file__:
        inner = inner.tb_next
    traceback.print_exception(type(error), error, inner)


if __name__ == "__main__":
    main(sys.argv[1])

"""What a GPU thread is called in the editor's list."""

from dap_cuda.editor.clients import VsCode
from dap_cuda.editor.editor import Editor


def is_vscode(editor: Editor) -> bool:
    """Its forks give this id, and so does Emacs's dap-mode."""
    return editor.traits.client_id == "vscode" and isinstance(editor.client, VsCode)


def gpu_thread_name(editor: Editor, kernel: str, coordinates: str, state: str = "") -> str:
    name = f"{coordinates} ({state})" if state else coordinates
    # Its side bar cuts a row after some 25 letters, and most rows differ only in the coordinates.
    return f"{name} in {kernel}" if is_vscode(editor) else f"{kernel}: {name}"

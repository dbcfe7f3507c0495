"""The user's own headers that a text includes, which no library's cache key covers well."""

import hashlib
import re
from pathlib import Path

from dap_cuda.agent import is_installed

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
FOLDER_OPTION = re.compile(r"(?:-I|--include-path[= ]) *(.+)")
_MOST_HEADERS = 500


def headers_digest(text: str, options: list[str], cwd: str) -> str:
    """Changes whenever one of those headers does. It is "" if there are none."""
    given = (match[1] for match in map(FOLDER_OPTION.fullmatch, options) if match)
    folders = [Path(cwd), *(Path(cwd, each) for each in given)]
    folders = [each for each in folders if not _is_foreign(each)]
    headers: dict[Path, str] = {}
    pending = [(Path(cwd), text)]
    while pending and len(headers) < _MOST_HEADERS:
        beside, including = pending.pop()
        for name in INCLUDE.findall(including):
            for path in {
                (folder / name).resolve() for folder in (beside, *folders)
            } - headers.keys():
                try:
                    headers[path] = path.read_text("latin-1")
                except (OSError, ValueError):
                    continue
                pending.append((path.parent, headers[path]))
    summary = ascii(sorted(headers.items())).encode()
    return hashlib.sha256(summary).hexdigest()[:16] if headers else ""


def _is_foreign(folder: Path) -> bool:
    is_toolkit = (folder / "cuda_runtime.h").exists() or (folder / "nv" / "target").exists()
    return is_toolkit or is_installed(f"{folder}/")

"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
from pathlib import Path

PARTIAL = ".bakeoff.partial"


def write_atomically(path: Path, content: bytes | str, durable: bool = True) -> None:
    """A link, a pipe or a device is written through, and stays what it is."""
    content = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

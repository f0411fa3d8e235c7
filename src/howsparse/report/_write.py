"""Writing a file atomically."""

import os
import shutil
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write text (as UTF-8) or bytes. If anything fails, an existing file stays as it was."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(path)
    if target.exists() and not target.is_file():
        # A pipe or a device has no content to protect, and must not be replaced by a file.
        target.write_bytes(data)
        return
    target = target.resolve()
    temporary = target.with_name(f".howsparse-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if temporary.exists():
            temporary.unlink()

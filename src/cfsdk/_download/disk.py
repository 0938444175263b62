"""The check for free space that comes before a large write."""

import shutil
from pathlib import Path

from cfsdk._errors import UserError


def require_space(folder: Path, size: int, purpose: str) -> None:
    """Refuse work that would write more bytes than the folder's disk has free."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise UserError(
            f"{purpose} needs {megabytes(size):,} MB, but the disk of {folder} has {megabytes(free):,} MB free. "
            "Make room and repeat the command, or choose another folder with --to."
        )


def megabytes(size: int) -> int:
    return size // 10**6

"""What every kind of checkpoint shares: telling a hub id from a path, the hub's faults, and hashing files."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cfsdk import UserError


def require_hub_id(name: str) -> None:
    """Refuse a name that is no folder, and that the hub could not know either."""
    if Path(name).exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise UserError(f"{name} is neither a folder nor a hub id. Set `checkpoint` to one of those.")


@contextmanager
def asking_the_hub(name: str) -> Iterator[None]:
    """Turn a failed request for these weights into a message for the user."""
    try:
        yield
    except Exception as error:  # The hub's client raises from several unrelated families.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0].rstrip(".")
        raise UserError(
            f'the weights "{name}" cannot be had: there is no such folder, and the hub said "{cause}". Check '
            "the name and the network, log in with `hf auth login` if they are gated, or give a local folder."
        ) from None


def files_digest(files: Iterable[Path]) -> str:
    """Hash the contents of some files. The result does not depend on where their folder is."""
    hashed = hashlib.sha256()
    for file in sorted(files):
        with file.open("rb") as stream:
            hashed.update(hashlib.file_digest(stream, "sha256").digest())
    return hashed.hexdigest()

"""The command line."""

import sys

from cfsdk._cli.ablation import ablate, report
from cfsdk._cli.commands import app
from cfsdk._cli.download import data
from cfsdk._errors import UserError

for command in (ablate, report, data):
    app.command()(command)


def main() -> None:
    """Run a command. A fault that the user can mend gives one message and the exit status 2."""
    try:
        app(prog_name="cfsdk")
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        if error.strerror is None:
            raise
        _fail(f"{error.filename or 'a file'}: {error.strerror}. Mend that and repeat the command; it resumes.")


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)

"""The command line without the cost of a new process."""

from typer.testing import CliRunner

from bakeoff.cli import app
from bakeoff.errors import BadInput, RunFailed


def invoke(*arguments):
    """The one line with which the command refuses, or nothing if it succeeds."""
    try:
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    except (BadInput, RunFailed) as error:
        assert "\n" not in str(error)
        return str(error)
    assert result.exit_code == 0, result.output
    return ""

"""The `muster` command.

Exit status: 0 if all is well; 1 if the thing examined is at fault, or a write was refused; 2 if the command
could not do its job; 3 if nothing failed, but the judgement is incomplete.
"""

import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click

from muster.core.refusal import Refusal
from muster_conformance.errors import SuiteError
from muster_conformance.text import without_ci_commands
from muster_tools.interrupts import unwind_on_signals


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (Path(__file__).parent / "commands").glob("[a-z]*.py")
        return sorted(module.stem.replace("_", "-") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"muster_tools.commands.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            _leave("interrupted", 130)
        except Refusal as refusal:
            _leave(f"refused ({refusal.code}): {refusal}", 1)
        except SuiteError as error:
            _leave(str(error), 2)
        except OSError as error:
            from muster_tools import installation

            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            _leave(installation.complaint() or problem, 2)
        except MemoryError:
            _leave("out of memory", 2)
        except EOFError as error:  # which click would take for the user's Ctrl-D, with exit status 1
            raise RuntimeError(repr(error)) from error


def _leave(message: str, status: int) -> NoReturn:
    click.echo(f"muster: {without_ci_commands(message)}", err=True)
    sys.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="muster-spec")
@click.pass_context
def muster(ctx: click.Context) -> None:
    """Judge ports of the Muster specification, and work with registry tables."""
    if os.environ.get("NO_COLOR"):
        ctx.color = False


def run() -> None:
    unwind_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    muster(prog_name="muster")

"""The `ddplang` command, and how failures become messages and exit statuses."""

from __future__ import annotations

import atexit
import gc
import warnings
from collections.abc import Sequence

from ddplang.diagnostics import DdpError, UsageError
from ddplang.shell import commands
from ddplang.shell.arguments import parse_arguments
from ddplang.shell.display import Display
from ddplang.shell.reading import attach_reading
from ddplang.shell.streams import redirected_as_utf8


@redirected_as_utf8()
def main(arguments: Sequence[str] | None = None) -> int:
    # Searching the libraries' many lasting objects for garbage, also on exit, would take a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    options, display = parse_arguments(arguments), Display()
    with warnings.catch_warnings():
        warnings.showwarning = display.warning
        try:
            attach_reading(options)
            status = getattr(commands, options.command)(options, display)
            print(end="", flush=True)  # so that a full disk is reported
            return status
        except DdpError as error:
            display.error(error)
            return commands.WRONG_USAGE if isinstance(error, UsageError) else commands.WRONG_INPUT
        except KeyboardInterrupt:
            display.problem("error", "interrupted")
            return commands.INTERRUPTED
        except (OSError, MemoryError) as error:
            display.error(error)
            return commands.WRONG_INPUT

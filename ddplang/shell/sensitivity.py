"""`ddplang sensitivity`, and the REPL's `:sensitivity`."""

from __future__ import annotations

from ddplang.api.fit import Fit
from ddplang.shell.display import Display, json_text


def show_sensitivity(fit: Fit, display: Display, as_json: bool = False) -> None:
    found = fit.sensitivity()
    if as_json:
        print(json_text({"status": found.status, "sensitivity": found}))
        return
    display.table(*found.readable())
    display.line(found.status)

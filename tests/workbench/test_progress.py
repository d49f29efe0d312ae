import builtins
import sys
from types import SimpleNamespace

from ddplang.api.progress import progress_display


def test_a_notebook_without_widgets_shows_the_bars_in_one_output(monkeypatch, recwarn):
    outputs = []

    def display(first, display_id=False):
        outputs.append(frames := [first])
        return SimpleNamespace(update=frames.append)

    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    for name, module in {
        "ipykernel": object(),
        "ipywidgets": None,
        "IPython.display": SimpleNamespace(display=display),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    with progress_display(None, ["chain 1"]) as report:
        for done in range(1, 11):
            report(0, "sample", done, 10)

    [(first, *_, last)] = outputs
    assert "compiling" in first._repr_mimebundle_((), ())["text/plain"]
    assert "10/10" in last._repr_mimebundle_((), ())["text/plain"]
    assert not recwarn

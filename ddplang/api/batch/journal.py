"""The finished fits of an unfinished batch: a line that says what is being fitted, then one for each fit."""

from __future__ import annotations

import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ddplang.api.batch.job import Job, Outcome
from ddplang.api.batch.split import Split
from ddplang.diagnostics import DdpWarning, FileError
from ddplang.storage.record import current_versions
from ddplang.writing import write_atomically

_FORMAT = "ddplang batch 1"


def _line(value: object) -> str:
    return json.dumps(value, default=lambda number: number.item())


def _identity(job: Job, split: Split) -> dict[str, Any]:
    """All that a result can depend on."""
    identity = {
        "format": _FORMAT,
        "model": [job.source.text, *(source.text for _, source in job.imports), job.without_rules],
        "data": [split.digest(), split.whole.delimiter],
        "by": split.by,
        "responses": split.responses,
        "columns": split.columns,
        "constants": job.constants,
        "level": job.level,
        "versions": current_versions(),
        **{name: value for name, value in asdict(job.settings).items() if name != "cores"},
    }
    return json.loads(_line(identity))


class Journal:
    def __init__(self, table: Path) -> None:
        table = table.resolve() if table.is_symlink() else table
        self.path, self._is_failing = table.with_name(f"{table.name}.partial"), False

    def read(self, job: Job, split: Split) -> tuple[int | None, dict[int, Outcome]]:
        """The seed and the outcomes to go on from. Those of another batch are neither used nor overwritten."""
        if not self.path.exists():
            return job.settings.seed, {}
        then, outcomes = self._parsed()
        if not outcomes:
            return job.settings.seed, {}
        now = _identity(job, split) | ({"seed": then.get("seed")} if job.settings.seed is None else {})
        if changed := [name for name in now if now[name] != then.get(name)]:
            raise FileError(
                f"{self.path} holds an unfinished batch, which differs from this one in its {' and '.join(changed)}; "
                "finish that batch first, or delete the file, or choose another name"
            )
        return now["seed"], outcomes

    def _parsed(self) -> tuple[dict[str, Any], dict[int, Outcome]]:
        outcomes = {}
        try:
            with self.path.open("rb") as file:
                head = json.loads(file.readline())
                if head["format"] != _FORMAT:
                    raise ValueError
                for line in file:
                    try:
                        number, fields = json.loads(line)
                        outcomes[number] = Outcome(**fields)
                    except (ValueError, TypeError):  # cut short by a kill or a full disk, so that fit is made again
                        continue
        except OSError as error:
            raise FileError(f"cannot read {self.path}: {error.strerror}") from None
        except (ValueError, TypeError, KeyError):
            raise FileError(f"{self.path} is not the record of a batch; move it, or choose another name") from None
        return head, outcomes

    def start(self, job: Job, split: Split) -> None:
        write_atomically(self.path, _line(_identity(job, split)))

    def add(self, number: int, outcome: Outcome) -> None:
        """A file that cannot be written must not cost the batch, so a failure is only a warning."""
        try:
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + _line([number, vars(outcome)]))  # on a new line even if the last was cut short
        except OSError as error:
            if not self._is_failing:
                message = f"cannot write {self.path} ({error.strerror}), so the fits from here on may not be resumed"
                warnings.warn(message, DdpWarning, stacklevel=2)
            self._is_failing = True

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

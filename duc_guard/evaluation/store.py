"""Keeps every reply and loss as it is made, so that runs can be split, resumed and extended."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from duc_guard.calibration.stages import digest
from duc_guard.errors import UserError


class Store:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds replies to the user's prompts.
        self._path = folder / "cache.sqlite"
        self._console = Console(stderr=True, markup=False, highlight=False)

    def fetch[Item](
        self,
        title: str,
        items: Sequence[Item],
        key: Callable[[Item], Any],
        work: Callable[[list[Item]], Iterable[tuple[Item, Any]]],
    ) -> list[Any]:
        """Each item's JSON value. `work` yields those of the items whose key is new, in any order."""
        keys = [digest(key(item)) for item in items]
        try:
            with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as database:
                database.execute("pragma synchronous = off")
                database.execute("create table if not exists results (key text primary key, value text)")
                known = dict(database.execute("select key, value from results"))
                missing = {name: item for name, item in zip(keys, items, strict=True) if name not in known}
                if missing:
                    self._console.print(
                        f"{title}: {len(missing)} to do, {len(set(keys)) - len(missing)} cached"
                    )
                    for item, value in track(
                        work(list(missing.values())),
                        "",
                        len(missing),
                        console=self._console,
                        transient=True,
                        disable=not self._console.is_terminal,
                    ):
                        name = digest(key(item))
                        known[name] = json.dumps(value)
                        database.execute("replace into results values (?, ?)", (name, known[name]))
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot use {self._path}: {error}") from None
        return [json.loads(known[name]) for name in keys]

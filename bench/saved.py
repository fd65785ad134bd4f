"""A run's JSON file, from which `--replay` writes the report again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class SavedRun:
    environment: dict[str, str]

    @property
    def suite(self) -> str:
        """The name of its files."""
        raise NotImplementedError

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

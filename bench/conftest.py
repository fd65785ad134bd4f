"""Record the environment in pytest-benchmark's JSON."""

from typing import Any

from bench import environment


def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    machine_info["environment"] = environment.describe()

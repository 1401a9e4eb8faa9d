"""Opens what earlier releases stored. The files stay as they are, and are upgraded as they are read."""

from typing import Any


def upgraded_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json, as today's format would hold it."""
    if facts["format"] == 1:
        facts["schema"]["style"]["format_1"] = True
    return facts

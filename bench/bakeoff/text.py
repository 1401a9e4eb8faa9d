"""Text for people to read."""

import re


def printable(value: object) -> str:
    """Control characters are spelled out, so that data cannot move the cursor or change colours."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u202a-\u202e]", lambda found: ascii(found[0])[1:-1], str(value)
    )


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def without_colours(text: str) -> str:
    """Keras sets parts of its messages in bold."""
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", text)


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def folder_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "run"

"""The one error that a user can cure, and the settings that it can point to."""

from collections.abc import Callable

Spelling = Callable[[str], str | None]  # from a setting's key; None if the front lacks the setting


class Setting:
    """A part of a message that names settings by their keys, such as "learn.topics".

    Each front spells them in its own way: that one is --topics to a command, and k to an Estimator.
    """

    def __init__(self, *keys: str, joiner: str = "and") -> None:
        self.keys, self._joiner = keys, joiner

    def spelt(self, spell: Spelling) -> str:
        *others, last = [*filter(None, map(spell, self.keys))] or self.keys
        return f"{', '.join(others)} {self._joiner} {last}" if others else last


class InputError(ValueError):
    """A fault of the input, a stored model or the settings. The message names it and the cause."""

    def __init__(self, *parts: str | Setting) -> None:
        self._parts = parts
        super().__init__(self.spelt(lambda key: key))

    def spelt(self, spell: Spelling) -> str:
        """The message, with its settings as a front spells them."""
        return "".join(
            part.spelt(spell) if isinstance(part, Setting) else str(part) for part in self._parts
        )

"""Kinds of junk to plant in real texts. Each is a function from a random stream to some text."""

from collections.abc import Callable

from numpy.random import Generator

Junk = Callable[[Generator], str]

_LOREM = (
    "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut "
    "labore et dolore magna aliqua. Ut enim ad minim veniam, quis nostrud exercitation ullamco "
    "laboris nisi ut aliquip ex ea commodo consequat. Duis aute irure dolor in reprehenderit in "
    "voluptate velit esse cillum dolore eu fugiat nulla pariatur."
)
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_TAGS = (
    '<div class="row content">', '<span style="color: black; font-size: 12px">', "</span></div>",
    '<td align="left" valign="top">', "</td></tr>", "<br/>&nbsp;", '<a href="#top" rel="nofollow">',
    '<img src="spacer.gif" width="1" height="1">', '<font face="Arial">', "</font></a>",
)  # fmt: skip
_MENU = (
    "Home", "About us", "Privacy policy", "Cookie preferences", "Newsletter signup", "Careers",
    "Sitemap", "Advertise with us", "Accessibility statement", "All rights reserved",
)  # fmt: skip
_TESTS = (
    "test", "test test 123", "asdf", "asdf asdf", "testing", "testing 1 2 3", "this is a test",
    "Test message, please ignore", "just testing", "qwerty", "hello test",
)  # fmt: skip


def _html(random: Generator) -> str:
    return "".join(random.choice(_TAGS, random.integers(6, 14)))


def _lorem(random: Generator) -> str:
    return " ".join(_LOREM.split()[: random.integers(15, 53)])


def _jumbled_lorem(random: Generator) -> str:
    return " ".join(random.choice(_LOREM.split(), random.integers(15, 50)))


def _mash(random: Generator) -> str:
    def run() -> str:
        row = _KEY_ROWS[random.integers(3)]
        first = random.integers(len(row) - 3)
        return row[first : first + random.integers(4, 7)]

    return " ".join(run() for _ in range(random.integers(8, 30)))


def _disclaimer(_: Generator) -> str:
    return (
        "This message and any attachments are confidential and intended solely for the addressee. "
        "If you have received it in error, notify the sender immediately and delete it. Any "
        "unauthorised disclosure, copying or distribution is strictly prohibited."
    )


def _away_notice(random: Generator) -> str:
    day = random.choice(["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"])
    name = random.choice(["Ana", "Bo", "Chidi", "Dev", "Eva", "Femi", "Gus", "Hana"])
    return (
        f"Automatic reply: I am away from the office until {day}, with limited access to my inbox. "
        f"For urgent matters, kindly contact my colleague {name}, who will gladly assist you."
    )


def _menu(random: Generator) -> str:
    return " | ".join(item for item in _MENU if random.random() < 0.85)


def _hex_dump(random: Generator) -> str:
    return " ".join(f"x{each:02x}" for each in random.zipf(1.3, random.integers(15, 50)) % 256)


def _log(random: Generator) -> str:
    def line() -> str:
        level, part = random.choice(["INFO", "WARN", "DEBUG"]), random.choice(["pool", "rpc", "gc"])
        pid, delay = random.integers(10_000, size=2)
        return f"{level} [{part}] pid={pid} heartbeat acked latency={delay} retries=0 status=ok"

    return "\n".join(line() for _ in range(random.integers(2, 6)))


def _babble(random: Generator) -> str:
    """Made-up words that can be pronounced, so that their spelling does not give them away."""
    starts, ends = ["bla", "flo", "gri", "mun", "sno", "tra"], ["bble", "nder", "ple", "ster"]
    return " ".join(
        random.choice(starts) + random.choice(ends) for _ in range(random.integers(10, 40))
    )


def _test_message(random: Generator) -> str:
    return random.choice(_TESTS) + random.choice(["", "", "!", f" {random.integers(100)}"])


# Each kind, and whether it is added to a real text. Otherwise it is a document by itself.
USUAL: dict[str, tuple[Junk, bool]] = {
    "HTML": (_html, True),
    "lorem ipsum": (_lorem, False),
    "keyboard mash": (_mash, False),
    "disclaimer": (_disclaimer, True),
    "test messages": (_test_message, False),
}
# These go in a corpus of their own, since all the kinds at once would be most of the text.
OTHER: dict[str, tuple[Junk, bool]] = {
    "jumbled lorem ipsum": (_jumbled_lorem, True),
    "away notice": (_away_notice, False),
    "site menu": (_menu, True),
    "hex dump": (_hex_dump, True),
    "log lines": (_log, True),
    "made-up words": (_babble, False),
}

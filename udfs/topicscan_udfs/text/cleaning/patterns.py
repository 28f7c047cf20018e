"""The rare kinds of noise, as patterns. They are matched only near a hint.

Every repeat is bounded, or possessive and able to start only where its run does. So the time
is linear. No pattern passes an empty line, which parts the excerpts.
"""

import re
from itertools import chain

import numpy as np

from topicscan_udfs.text.cleaning.blanks import LINKS, MARKUP, TRACES, blank_all
from topicscan_udfs.text.cleaning.hints import OF_MARKUP, OF_NAME, OF_TRACE, excerpts

_METHOD = r"[\w$<>/@.`-]"
_JAR = r" {1,3}~?\[[^\]\n]{0,150}+\]"  # A logger may add it to a frame.
_TRACES = (
    # Java and Scala
    rf"(?<!{_METHOD})(?:at )?{_METHOD}{{3,300}}+ ?"
    r"\((?:[\w$-]{1,100}+\.\w{1,6}+(?::\d++|(?<=java))|Native Method|Unknown Source[:\d]*+"
    rf"|<generated>)\)(?:{_JAR})?",
    # .NET, and an indented frame of Java
    rf"(?:^[^\w\n]{{0,40}}+|   )at {_METHOD}{{3,300}}+(?:\[\w{{1,40}}\])?\([^()\n]{{0,300}}+\)"
    rf"(?: in [^\n]{{1,240}}?:line \d++|{_JAR})?",
    # JavaScript
    r"\bat (?:async |new )?(?:[^\s(]{1,200}+(?: \[as \w{1,60}\])? \()?[^\s()]{1,300}:\d++:\d++"
    r"(?<![ :]\d\d:\d\d:\d\d)(?<! \d:\d\d:\d\d)",
    # Python, whose next line is the source if it is indented further.
    r'^( {0,40}+)File "[^"\n]{1,300}+", line \d[^\n]*+\n\1 [^\n]*+',
    r'File "[^"\n]{1,300}+", line \d++(?:, in [\w<>.]++)?',
    # C, PHP, Go and Ruby
    r"^#\d++ ++(?:0x|/)[^\n]*+",
    r"^[^\w\n/]{0,40}+(?:from )?[\w./@-]{1,300}\.(?:go|rb):\d++(?::in | \+0x)[^\n]*+",
    r'Traceback \(most recent call last\)|Caused by:|Exception in thread "[^"\n]{0,100}+"',
    r"\.\.\. \d++ (?:more|common frames omitted)",
)
_MARKUP = (
    # JIRA
    r"\{(?:code|noformat|quote|color|panel|anchor)(?::[^{}\n]{0,200}+)?\}",
    r"^ {0,8}h[1-6]\.",
    r"\[[~^][^\[\]\n]{1,200}+\]",
    r"!(?<!\S!)[^!|\n]{1,200}\.(?i:png|jpe?g|gif|svg)(?:\|[^!\n]{0,100}+)?!",
    # Markdown: the language of a block of code, and the target of a link.
    r"```[A-Za-z][\w+#-]{0,20}+(?=[ \r]{0,4}$)",
    r"\]\([^\s()]{1,400}+(?: \"[^\"\n]{0,200}+\")?\)",
    # The keywords in a line of source code.
    r"\b(?:abstract|boolean|catch|class|const|else|extends|false|final|import|int|long|new|null"
    r"|package|private|protected|public|return|static|String|throws?|true|try|var|void)\b"
    r"(?=[^\n]{0,200}[;{] ?\r?$)",
    # Terminal colours, also where the escape is spelt out or lost.
    r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033))\[[\d;?]{0,30}+[A-Za-z]",
    r"\[(?:[01]?|[349]\d|\d{1,2}(?:;\d{1,3}){1,9})m(?![\])]|in\b)(?<!\[m)",
    # Line breaks, as Excel and as programs escape them.
    r"_x00[01][0-9A-Fa-f]_",
    r"\\[nrt](?![a-z])",
    # What a logger, or a mail program, puts before a line.
    r"\[(?:INFO|WARN|WARNING|ERROR|DEBUG|TRACE|FATAL)\]",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?Z?",
    r"^[> ]{0,20}+On [^\n]{0,60}\d[^\n]{0,140} wrote:",
)
_NAMES = (
    # A link with no scheme. Of a bare domain, or a source file, only the ending goes.
    r"(?<![\w.-])(?!(?i:asp|vb|ado)\.net)(?:[\w-]++\.)++"
    r"(?:com|org|net|edu|gov|info|io|co|ly|me|gl|be|uk|de|fr|cn|jp|ai|dev|app)/[!#-;=?-Z_a-z~]*+",
    r"\.(?<=\w\.)(?:com|org|edu|gov)\b(?:\.[a-z]{2}\b)?",
    r"\.(?<=\w\.)java\b",
    # The package before a class's name, and the folders before a file's.
    r"(?<![\w.-])(?:[a-z][a-z\d_]*+\.){2,}+(?=[A-Z])",
    r"(?<![\w.-])(?:org|com|javax?|sun|scala)\.(?:[a-z\d_]++\.)++(?=\w)",
    r"(?<![\w./\\~-])(?:[A-Za-z]:|~|\.{1,2})?[/\\](?:[\w.@$~=+-]++[/\\]){2,}+",
    r"(?<![\w./-])(?:[\w.-]++/){3,}+(?=[\w-]++\.\w)",
)
_PATTERNS = [
    (hint, kind, re.compile("|".join(choices).encode(), re.MULTILINE))
    for hint, kind, choices in (
        (OF_TRACE, TRACES, _TRACES),
        (OF_MARKUP, MARKUP, _MARKUP),
        (OF_NAME, LINKS, _NAMES),
    )
]


def blank_rare_noise(
    raw: np.ndarray, data: np.ndarray, edges: np.ndarray, hints: np.ndarray, removed: np.ndarray
) -> None:
    hinted = np.flatnonzero(hints.view(bool))
    for hint, kind, pattern in _PATTERNS:
        places = hinted[hints[hinted] & hint > 0]
        places = places[data[places] == raw[places]]  # The others have gone already.
        if len(places):
            packed, starts = excerpts(raw, edges, places, hint != OF_NAME)
            matches = map(re.Match.span, pattern.finditer(packed.data))
            spans = np.fromiter(chain.from_iterable(matches), np.int64).reshape(-1, 2)
            shifts = np.diff(starts)[np.searchsorted(starts[:, 0], spans[:, 0], "right") - 1]
            removed[kind] += blank_all(data, _on_characters(raw, spans + shifts))


def _on_characters(raw: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """An excerpt may start or end inside a character, and so may a match."""
    for _ in range(3):
        spans += (raw[spans] & 0xC0) == 0x80
    return spans

"""Ask a language model for the topics' names, through any OpenAI-compatible endpoint."""

import os
import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from topicscan.spark.progress import log, progress
from topicscan.topics.base import top_topics
from topicscan.topics.model import TopicModel
from topicscan.topics.names import NO_REASON, best_phrases
from topicscan_udfs.errors import InputError, Setting

if TYPE_CHECKING:
    from openai import OpenAI

_NAME_WITH = Setting("--name-with")
USUAL_TIMEOUT = 60.0

_WORDS_SENT, _PHRASES_SENT = 12, 6
_ROWS_SENT, _CHARACTERS_SENT = 5, 300  # for each topic, and of each row. Small models read no more.
SEARCHED_ROWS = 10_000  # A topic of one row in a thousand still has enough.
_MOST_WORDS, _MOST_CHARACTERS = 8, 60
_MOST_FAILURES_IN_A_ROW = 3

_TASK = (
    "You name groups of documents. Given a group's words and phrases, and perhaps some examples, "
    "answer with one name of two to five words, in the same language, that is true of most of the "
    "group. Name the subject, not the mood, and keep any negation. Write nothing but the name."
)
_EXAMPLE = "Words: bag, luggage, lost, claim, baggage, waiting\nPhrases: lost my bag; baggage claim"
# The opening tag is often part of the prompt's template, and so is missing from the answer.
_THOUGHTS = re.compile(r"\A.*(?:</think(?:ing)?>|\[/THINK\])", re.DOTALL)
_LEAD_IN = re.compile(r"^\W*(?:topic|group)? ?(?:name|label|title)\W*:", re.IGNORECASE)
_REFUSAL = re.compile(r"^(?:I|I'm|sorry|as an|unfortunately)\b(?!/)", re.IGNORECASE)
_NO_NAME = re.compile(r"[{}<>\[\]|=?;]|://|:$")


def name_in(answer: str) -> str | None:
    """Return the name that an answer gives, unless it is a refusal, a speech or noise."""
    lines = _THOUGHTS.sub("", answer).strip().splitlines()
    name = " ".join(_LEAD_IN.sub("", lines[0] if lines else "").split())
    name = name.lstrip("\"'“‘*#`- ").rstrip("\"'”’*`.。 ")
    is_sound = (
        len(name) <= _MOST_CHARACTERS
        and len(name.split()) <= _MOST_WORDS
        and name.isprintable()
        and 2 * sum(map(str.isalpha, name)) >= min(len(name), 4) > 0
    )
    return name if is_sound and not (_REFUSAL.match(name) or _NO_NAME.search(name)) else None


def _client(timeout: float) -> "OpenAI":
    try:
        from openai import OpenAI
    except ImportError:
        raise InputError(
            _NAME_WITH, " needs the extra `names`. In topicscan's folder: pip install '.[names]'"
        ) from None
    key, address = os.environ.get("OPENAI_API_KEY"), os.environ.get("OPENAI_BASE_URL")
    if not (key or address):
        raise InputError(
            _NAME_WITH,
            " needs the variable OPENAI_BASE_URL, with the address of your endpoint, or "
            "OPENAI_API_KEY for OpenAI's own.",
        )
    if address and not re.match(r"https?://\w", address):
        raise InputError("OPENAI_BASE_URL must start with http:// or https://, and a host.")
    return OpenAI(api_key=key or "none", base_url=address or None, timeout=timeout, max_retries=1)


def _ask(client: "OpenAI", llm: str, question: str) -> str:
    try:
        answer = client.chat.completions.create(
            model=llm,
            messages=[
                {"role": "system", "content": _TASK},
                {"role": "user", "content": _EXAMPLE},
                {"role": "assistant", "content": "Lost luggage"},
                {"role": "user", "content": question},
            ],
        )
        return content if isinstance(content := answer.choices[0].message.content, str) else ""
    except (AttributeError, LookupError, TypeError, ValueError):  # It is no chat completion.
        return ""


def _examples(model: TopicModel, texts: pa.ChunkedArray) -> dict[int, list[str]]:
    """Return a few different rows of each topic, at random, each on one short line."""
    texts = texts.take(np.random.default_rng(model.seed).permutation(len(texts))[:SEARCHED_ROWS])
    examples: dict[int, list[str]] = defaultdict(list)
    for topic, text in zip(top_topics(model, texts).tolist(), texts.to_pylist(), strict=True):
        if text and len(shown := examples[topic]) < _ROWS_SENT:
            words = text.split() if isinstance(text, str) else filter(None, text)
            if (line := " ".join(words)[:_CHARACTERS_SENT]) not in shown:
                shown.append(line)
    return examples


def _questions(model: TopicModel, examples: dict[int, list[str]]) -> dict[int, str]:
    rows = zip(model.top_words(_WORDS_SENT), best_phrases(model, _PHRASES_SENT), strict=True)
    questions = {}
    for topic, (words, phrases) in enumerate(rows):
        if words and topic not in model.given_names and NO_REASON not in model.names[topic]:
            more = f"\nPhrases: {'; '.join(phrases)}" if phrases else ""
            more += "".join(f"\nExample: {line}" for line in examples.get(topic, ()))
            questions[topic] = f"Words: {', '.join(words)}{more}"
    return questions


def _answers(
    client: "OpenAI", llm: str, questions: dict[int, str], address: str
) -> tuple[dict[int, str], str]:
    """Ask each question. Return the answers by topic, and the reason for the last failure."""
    from openai import OpenAIError

    answers: dict[int, str] = {}
    failures, reason = 0, ""
    with progress("Naming the topics", "topics") as report:
        for done, (topic, question) in enumerate(questions.items(), 1):
            try:
                answers[topic], failures = _ask(client, llm, question), 0
            except OpenAIError as error:
                failures, reason = failures + 1, " ".join(str(error).split())[:300]
                if not answers:  # A failure before any answer is taken for a wrong set-up.
                    raise InputError(f"{llm!r} at {address} gave no answer: {reason}") from None
                if failures == _MOST_FAILURES_IN_A_ROW:
                    break
            report(done, len(questions))
    return answers, reason


def llm_names(
    model: TopicModel,
    llm: str,
    timeout: float = USUAL_TIMEOUT,
    texts: pa.ChunkedArray | None = None,
) -> dict[int, str]:
    """Return names for the topics that nobody has named. One with no usable answer is left out.

    Only with `texts` is the language model shown any rows.
    """
    client = _client(timeout)
    questions = _questions(model, {} if texts is None else _examples(model, texts))
    if not questions:
        log.warning("Every topic has a name that you gave, so %r is not asked.", llm)
        return {}
    address = str(client.base_url.copy_with(userinfo=b"", query=None))
    rows = f"Up to {_ROWS_SENT} of its rows are sent too, cut to {_CHARACTERS_SENT} characters."
    log.info(
        f"Sending to {llm!r} at {address}: for each of {len(questions)} topics, its {_WORDS_SENT} "
        f"top words and up to {_PHRASES_SENT} phrases that several documents share. "
        + ("No document is sent." if texts is None else rows)
    )
    answers, failure = _answers(client, llm, questions, address)
    names, taken = {}, Counter(name.casefold() for name in model.names)
    for topic, answer in answers.items():
        own = model.names[topic].casefold()
        name = name_in(answer)
        if name and taken[name.casefold()] == (1 if name.casefold() == own else 0):
            names[topic] = name
            taken.update({name.casefold(): 1, own: -1})
    if not names:
        first = next(iter(answers.values()))[:80]
        raise InputError(f"No answer of {llm!r} at {address} was a name. The first was {first!r}.")
    if unusable := len(answers) - len(names):
        log.warning(f"{unusable} topic(s) keep their names, as the answer was no name or a repeat.")
    if unanswered := len(questions) - len(answers):
        log.warning(f"{unanswered} topic(s) keep their names, as no answer came: {failure}")
    return names

"""The versions of the libraries that decide a model's words, and what a change of them does."""

from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError

import pyarrow as pa
import pyarrow.compute as pc

from topicscan.engine.progress import log
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.errors import InputError
from topicscan_udfs.text.rules import STEMMER, installed_version
from topicscan_udfs.text.spelling import KOREAN_ADVICE

_CUT_BY_ICU = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def library_versions(vocabulary: Vocabulary) -> dict[str, str]:
    """Return the installed version of each package that cuts or stems these words."""
    rules, words = vocabulary.lexicon.rules, pa.array(vocabulary.words, pa.string())
    is_used = {
        STEMMER: rules.stemmer,
        "icu4py": rules.clean and pc.any(pc.match_substring_regex(words, _CUT_BY_ICU)).as_py(),
        "kiwipiepy": rules.spelling and rules.spelling.korean,
    }
    try:
        return {package: installed_version(package) for package in is_used if is_used[package]}
    except PackageNotFoundError as error:
        raise InputError(f"This model needs the package {error.name}. {KOREAN_ADVICE}") from None


def _check_stems(vocabulary: Vocabulary, learnt_with: str | None) -> None:
    rules, terms, _, phrases = vocabulary.lexicon
    term_of, plain = rules.term_maker(), terms[: len(terms) - len(phrases)]
    changed = [
        word
        for word, term in zip(vocabulary.words, plain, strict=False)
        if term not in (word, term_of(word))
    ]
    if changed:
        remedy = (
            f"Run `pip install {STEMMER}=={learnt_with}`"
            if learnt_with
            else "Install the version that it was learnt with"
        )
        raise InputError(
            f"{STEMMER} {installed_version(STEMMER)} gives {len(changed):,} of this model's words "
            f"another stem, such as {changed[0]!r}, so the model would not know them. {remedy}, "
            "or learn it again."
        )


def check_libraries(vocabulary: Vocabulary, learnt_with: Mapping[str, str]) -> None:
    """Refuse a stored model whose stems have changed, and warn of any other change of version.

    A model before format version 4 has no versions, but its words still show a change of stems.
    """
    for package, installed in library_versions(vocabulary).items():
        if (stored := learnt_with.get(package)) == installed:
            continue
        if package == STEMMER:
            _check_stems(vocabulary, stored)
        if stored:
            log.warning(
                "This model was made with %s %s, and %s is installed, which may read a few words "
                "differently. For the same results, run `pip install %s==%s`.",
                *(package, stored, installed, package, stored),
            )

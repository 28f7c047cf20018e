"""Find the passages that recur in a sample, and tell boilerplate from what people really say.

A passage is boilerplate if its documents say other things besides. Unless it is long, it must also
tell nothing of their subjects: they must be hardly more alike than any documents are.

A pasted error message can pass both tests, so each passage of a sentence or more is then reviewed
for signs that it is content. In doubt it stays: a footer's topic can be seen and dropped, and a
deleted message cannot.

A form's headings and a publisher's masks go with some subjects, so they are told by their shape.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import (
    Documents,
    concatenate,
    keep_tokens,
    offsets_of,
    owners,
    token_positions,
)
from topicscan_udfs.text.boilerplate import (
    SHINGLE,
    Passage,
    clause_starts,
    stretch_hashes,
    word_hashes,
)
from topicscan_udfs.text.cleaner import Cleaned, Cleaner
from topicscan_udfs.text.wording import idf, weighted_rows

# Two shingles are of one passage if each nearly always has the other beside it.
_LEAST_TOGETHER = 0.8
_MOST_CANDIDATES = 1_000

_DOCUMENT, _LONG, _PHRASE, _TINY = 100, 25, 10, 2  # words
_LEAST_DOCUMENTS, _LEAST_SHARE_IF_LONG, _LEAST_SHARE = 5, 0.002, 0.005
_LEAST_NEW_WORDS = 4  # Fewer, beside a passage that has gone, are the edge of the text around it.
_LEAST_OTHER_WORDS, _MOST_ALONE = 3, 0.3
_MOST_ALONE_AMONG_STOCK = 0.01  # Where documents are all stock sentences, those are the subjects.
_MOST_LIKENESS = 1.75  # times that of any two documents
_COMPARED_DOCUMENTS, _COMPARED_WORDS = 200, 300
_MOST_HASHES = 50_000
_NEARLY_ALL = 0.8
# A footer opens a blank mail too. The more documents have a passage, the more harm it does to keep
# it wrongly, so the more of them must have it at each end.
_LEAST_AT_EACH_END, _LEAST_AT_EACH_END_BY_SHARE = 0.03, 0.25
_LEAST_MESSAGES, _LEAST_SHARE_OF_MESSAGE = 20, 0.01
_MOST_SHARE_IF_NEWS = 0.5  # A new passage that more documents have is a new footer.

# "User Agent" or "What did you expect?", but not a name from a program, such as "TypeError".
_TITLE = r"(?![a-z]|\w*[a-z][A-Z]\w*:)[^\W\d_][\w'’/()? -]{1,60}+"
_HEADING = re.compile(
    rf"^[ \t]*+(?:#{{1,6}} |h[1-6]\. |\*\*)[ *]*+({_TITLE})[:* \r]*+$"  # marked as one
    rf"|^[ \t*]*+({_TITLE})\**+:[* \r]*+$"  # alone on its line
    rf"|(?:^[ \t*-]*+|[.?!] ++)({_TITLE})\**+:\**+\s",  # before its answer
    re.MULTILINE,
)
_LEAST_IN_ONE_FORM = 1 / 3  # of the documents of each of two headings. Fields may be left out.

# What tools that hide personal data write in its place. The first need no brackets.
_BARE_MASKS = "EMAIL|NUMBER|PHONE|PERSON|REDACTED|MASKED"
_MASKS = f"{_BARE_MASKS}|NAME|ADDRESS|URL|LINK|USER|DATE|LOCATION|ORG|CARD|SSN|PII|REMOVED|DELETED"
_BRACKETED = re.compile(r"[\[<{]([A-Za-z][\w ]{1,30})[\]>}]")


class Words(NamedTuple):
    """Every word of a sample, stop words too."""

    documents: Documents  # a number for each word, or a negative one for a stop word
    owners: np.ndarray
    hashes: np.ndarray
    starts_clause: np.ndarray


class _Candidate(NamedTuple):
    hashes: np.ndarray
    words: np.ndarray  # the positions of its words in the sample, in order
    size: float  # in words


class Verdicts(NamedTuple):
    boilerplate: tuple[Passage, ...]
    copied: tuple[Passage, ...]  # whole documents that the sample has many times
    messages: tuple[Passage, ...] = ()  # long passages that many people paste, the largest first


def words_of(parts: Iterable[Cleaned], codes_of: Callable[..., np.ndarray]) -> Words:
    """Gather the words of cleaned texts, numbered by `codes_of`."""
    documents, hashes, starts = [], [], []
    for data, _, spans, offsets, _ in parts:
        documents.append(Documents(codes_of(data, spans), offsets))
        hashes.append(word_hashes(data, spans))
        starts.append(clause_starts(data, spans, offsets)[:-1])
    whole = concatenate(documents)
    return Words(whole, owners(whole), np.concatenate(hashes), np.concatenate([*starts, [True]]))


def run_hashes(documents: Documents, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each run of `length` words of one document starts, and its hash."""
    starts = np.flatnonzero(token_positions(documents) >= length - 1) - (length - 1)
    words, hashes = documents.words.astype(np.uint64), np.zeros(len(starts), np.uint64)
    for step in range(length):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + words[starts + step]
    return starts, hashes


def _frequent(
    hashes: np.ndarray, owners: np.ndarray, least: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the hashes that are in `least` documents, their positions, and which is at each."""
    positions = np.flatnonzero(hashes)
    ordered = np.sort(hashes[positions])
    repeated = np.unique(ordered[least - 1 :][ordered[least - 1 :] == ordered[: 1 - least]])
    if not len(repeated):
        return repeated, positions[:0], positions[:0]
    numbers = np.searchsorted(repeated, hashes[positions]).clip(max=len(repeated) - 1)
    is_repeated = repeated[numbers] == hashes[positions]
    positions, numbers = positions[is_repeated], numbers[is_repeated]
    is_kept = np.bincount(np.unique(numbers << 32 | owners[positions]) >> 32) >= least
    is_left = is_kept[numbers]
    return repeated[is_kept], positions[is_left], (np.cumsum(is_kept) - 1)[numbers[is_left]]


def _chains(positions: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
    """Link the shingles that nearly always stand together, and return each one's passage."""
    firsts = np.flatnonzero(np.diff(positions) == 1)
    pairs, together = np.unique(numbers[firsts] << 32 | numbers[firsts + 1], return_counts=True)
    ends, uses = np.array([pairs >> 32, pairs & 0xFFFFFFFF]), np.bincount(numbers, minlength=count)
    left, right = ends[:, together >= _LEAST_TOGETHER * uses[ends].max(axis=0)]
    links = scipy.sparse.coo_array((np.ones(len(left)), (left, right)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _candidates(
    hashes: np.ndarray, positions: np.ndarray, sizes: np.ndarray, passages: np.ndarray
) -> Iterable[_Candidate]:
    """Group by passage the occurrences of frequent shingles or clauses, commonest first."""
    order = np.argsort(passages, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(passages[order])) + 1) if len(order) else []
    for group in sorted(groups, key=len, reverse=True)[:_MOST_CANDIDATES]:
        ends, size = positions[group], int(sizes[group[0]])
        own = np.unique(hashes[group])
        yield _Candidate(own, np.unique(ends[:, None] - np.arange(size)), len(own) + size - 1)


def _recurring(words: Words, least: int) -> list[_Candidate]:
    """Return the passages that `least` documents have, with those that cover most words first."""
    offsets = words.documents.offsets
    shingles, clauses, sizes = stretch_hashes(words.hashes, words.starts_clause, offsets)
    hashes, positions, numbers = _frequent(shingles, words.owners, least)
    chains = _chains(positions, numbers, len(hashes))[numbers] if len(hashes) else numbers
    found = [*_candidates(shingles[positions], positions, np.full(len(positions), SHINGLE), chains)]
    _, positions, numbers = _frequent(clauses, words.owners, least)
    found += _candidates(clauses[positions], positions, sizes[positions], numbers)
    return sorted(found, key=lambda each: -len(each.words))[:_MOST_CANDIDATES]


def _rows_of(words: Words, candidate: _Candidate) -> np.ndarray:
    return np.unique(words.owners[candidate.words])


class _Judge:
    """Tests candidates in turn against the words that earlier ones have left."""

    def __init__(self, words: Words, candidates: list[_Candidate]) -> None:
        self._words, codes = words, words.documents.words
        self._is_left = np.ones(len(codes), bool)
        self._is_own = codes >= 0  # a word that tells of the subject, and is in no candidate
        for each in candidates:
            self._is_own[each.words] = False
        self._idf = idf(keep_tokens(words.documents, codes >= 0), int(codes.max(initial=0)) + 1)
        self._others = self._sums(codes >= 0)
        self._own = self._sums(self._is_own)
        marks = np.cumsum(np.r_[np.uint64(0), words.hashes * (codes >= 0)], dtype=np.uint64)
        self._contents = np.diff(marks[words.documents.offsets])
        self._spellings, self._uses = np.unique(words.hashes, return_counts=True)
        self._anyone = np.sort(np.unique(self._contents, return_index=True)[1])
        self._usual_own = self._cosines(self._anyone, self._is_own)

    def _sums(self, is_counted: np.ndarray) -> np.ndarray:
        return np.diff(offsets_of(is_counted)[self._words.documents.offsets])

    def _distinct(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.sort(np.unique(self._contents[rows], return_index=True)[1])]

    def _cosines(self, rows: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
        """Return the cosine between each two of the first of these documents."""
        rows, (codes, offsets) = rows[:_COMPARED_DOCUMENTS], self._words.documents
        lengths = (offsets[rows + 1] - offsets[rows]).clip(max=_COMPARED_WORDS)
        starts = Documents(np.repeat(offsets[rows], lengths), offsets_of(lengths))
        positions = starts.words + token_positions(starts)
        kept = keep_tokens(Documents(codes[positions], starts.offsets), is_counted[positions])
        vectors = csr_array(weighted_rows(kept, self._idf)[kept.lengths > 0])
        return (vectors @ vectors.T).toarray()[np.triu_indices(vectors.shape[0], 1)]

    def _tells_nothing(self, rows: np.ndarray, positions: np.ndarray, has_own_words: bool) -> bool:
        """Tell whether these documents are hardly more alike than any are.

        Where all is made of recurring passages, the others of those stand for the subject.
        """
        is_counted, usual = self._is_own, self._usual_own
        if not has_own_words:
            is_counted = self._is_left & (self._words.documents.words >= 0)
            is_counted[positions] = False
            usual = self._cosines(self._anyone, is_counted)
        within = self._cosines(rows, is_counted)
        if not (len(within) and len(usual)):
            return False
        return within.mean() <= _MOST_LIKENESS * usual.mean() + usual.std() / np.sqrt(len(within))

    def _stands_apart(self, positions: np.ndarray, size: float) -> bool:
        """Tell whether a few words are a clause of their own, not just a turn of phrase."""
        if size <= _TINY:
            spellings, uses = np.unique(self._words.hashes[positions], return_counts=True)
            return bool((2 * uses >= self._uses[np.searchsorted(self._spellings, spellings)]).any())
        gaps = np.flatnonzero(np.diff(positions) > 1)
        firsts, ends = positions[np.r_[0, gaps + 1]], positions[np.r_[gaps, -1]] + 1
        starts, is_left = self._words.starts_clause, self._is_left
        is_apart = starts[firsts] | ~is_left[firsts - 1]
        return bool((is_apart & (starts[ends] | ~is_left[ends % len(is_left)])).mean() > 0.5)

    def with_own_words(self, rows: np.ndarray) -> np.ndarray:
        return self._distinct(rows[self._own[rows] >= _LEAST_OTHER_WORDS])

    def share_a_subject(self, rows: np.ndarray) -> bool:
        """Return whether these documents are alike in the words that are their own."""
        rows = self.with_own_words(rows)
        return len(rows) >= _LEAST_DOCUMENTS and not self._tells_nothing(rows, rows[:0], True)

    def is_boilerplate(self, candidate: _Candidate, least: int, least_if_long: int) -> bool:
        positions = candidate.words[self._is_left[candidate.words]]
        size = candidate.size * len(positions) / len(candidate.words)
        if size < min(candidate.size * 0.9, _LEAST_NEW_WORDS):
            return False
        rows, owner = np.unique(self._words.owners[positions], return_inverse=True)
        telling = np.bincount(owner, self._words.documents.words[positions] >= 0)
        with_own = self.with_own_words(rows)
        if size >= _LONG and len(with_own) >= least_if_long:
            return True
        is_alone = self._others[rows] - telling < _LEAST_OTHER_WORDS - 1
        distinct = self._distinct(rows[~is_alone])
        has_own_words = 2 * len(with_own) >= len(distinct)
        return bool(
            len(distinct) >= least
            and is_alone.mean() <= (_MOST_ALONE if has_own_words else _MOST_ALONE_AMONG_STOCK)
            and telling.any()
            and (size >= _PHRASE or self._stands_apart(positions, size))
            and self._tells_nothing(distinct, positions, has_own_words)
        )

    def remove(self, candidate: _Candidate) -> None:
        positions = candidate.words[self._is_left[candidate.words]]
        self._is_left[positions] = False
        is_telling = self._words.documents.words[positions] >= 0
        np.subtract.at(self._others, self._words.owners[positions], is_telling)

    def passage(self, candidate: _Candidate) -> Passage:
        share = len(_rows_of(self._words, candidate)) / self._words.documents.size
        return Passage(tuple(candidate.hashes.tolist()), round(share, 4))


def _kept_before(words: Words, skipped: list[_Candidate]) -> np.ndarray:
    """Return the number of words before each position that are in no skipped passage.

    A word or two within a long passage, such as a user's name in a message, count as part of it.
    """
    is_kept, is_long = np.ones(len(words.owners), bool), np.zeros(len(words.owners), bool)
    for each in skipped:
        is_kept[each.words] = False
        is_long[each.words] |= each.size >= SHINGLE
    positions = np.flatnonzero(is_long)
    is_gap = (np.diff(positions) <= _TINY + 1) & (np.diff(words.owners[positions]) == 0)
    is_kept[positions[:-1][is_gap] + 1] = is_kept[positions[1:][is_gap] - 1] = False
    return offsets_of(is_kept)


def _without_content(
    words: Words, judge: _Judge, skipped: list[_Candidate], are_new: bool
) -> list[_Candidate]:
    """Return the passages that show no sign of being what people mean to say.

    A footer never opens a document, and a header never closes one. Content does both, since it is
    sometimes all that a person says, or people write on either side of it.
    """
    kept_before = _kept_before(words, skipped)

    def ends(candidate: _Candidate) -> np.ndarray:
        """Count the documents that keep no word before the passage, and none after it."""
        rows, at = words.owners[candidate.words], kept_before[candidate.words]
        limits = (kept_before[words.documents.offsets[rows + side]] for side in (0, 1))
        return np.array([len(np.unique(rows[at == limit])) for limit in limits])

    def is_content(candidate: _Candidate, rows: np.ndarray) -> bool:
        counts, share = ends(candidate), len(rows) / words.documents.size
        least = max(_LEAST_AT_EACH_END, _LEAST_AT_EACH_END_BY_SHARE * share)
        if counts.min() >= max(2, least * len(rows)):
            return True
        if are_new and candidate.size >= _PHRASE:
            return share <= _MOST_SHARE_IF_NEWS or judge.share_a_subject(rows)
        # One person's documents are alike, but their signature has a fixed place.
        is_fixed = counts.max() >= _NEARLY_ALL * len(rows)
        return candidate.size >= _LONG and not is_fixed and judge.share_a_subject(rows)

    rows = [_rows_of(words, each) for each in skipped]
    stays = np.zeros(len(skipped), bool)
    # The likeliest go first. Once a message stays, the footer below it opens no document.
    reviewed = [number for number, each in enumerate(skipped) if each.size >= SHINGLE]
    for number in sorted(reviewed, key=lambda n: -ends(skipped[n]).min() / len(rows[n])):
        if not stays[number] and is_content(skipped[number], rows[number]):
            # So do the other parts of the same message.
            stays |= [np.isin(each, rows[number]).mean() >= _NEARLY_ALL for each in rows]
            kept_before = _kept_before(words, [*compress(skipped, ~stays)])
    return [*compress(skipped, ~stays)]


def judge_passages(words: Words, are_new: bool = False) -> Verdicts:
    """Find a sample's boilerplate, and the long passages that recur but are not boilerplate.

    With `are_new`, an earlier sample's boilerplate has gone already, so what recurs may be news.
    """
    least = max(_LEAST_DOCUMENTS, round(_LEAST_SHARE * words.documents.size))
    least_if_long = max(_LEAST_DOCUMENTS, round(_LEAST_SHARE_IF_LONG * words.documents.size))
    if not (candidates := _recurring(words, least_if_long)):
        return Verdicts((), ())
    judge, skipped, room = _Judge(words, candidates), [], _MOST_HASHES
    for each in candidates:
        if len(each.hashes) <= room and judge.is_boilerplate(each, least, least_if_long):
            judge.remove(each)
            skipped.append(each)
            room -= len(each.hashes)
    boilerplate = _without_content(words, judge, skipped, are_new)
    copied, messages, gone, suspected = [], [], {*map(id, boilerplate)}, {*map(id, skipped)}
    many = max(_LEAST_MESSAGES, _LEAST_SHARE_OF_MESSAGE * words.documents.size)
    for each in candidates:
        if id(each) in gone or each.size < (_PHRASE if id(each) in suspected else _LONG):
            continue
        rows = _rows_of(words, each)
        is_copy = each.size >= _DOCUMENT and len(judge.with_own_words(rows)) < least_if_long
        if is_copy and not are_new:
            copied.append(each)
        elif len(rows) >= many:
            messages.append(each)
    return Verdicts(*(tuple(map(judge.passage, each)) for each in (boilerplate, copied, messages)))


def form_headings(texts: Sequence[str], known: Iterable[Passage]) -> list[Passage]:
    """Find the headings that recur, but for those that are `known` to be boilerplate.

    One that is followed by its answer must go with another heading. Alone, as in "Billing: I paid
    twice", it tells the subject. So does one that people also write as a sentence.
    """
    rows, own_lines = defaultdict(set), Counter[str]()
    for row, text in enumerate(texts):
        for marked, alone, answered in _HEADING.findall(text):
            title = (marked or alone or answered).strip().lower()
            rows[title].add(row)
            own_lines[title] += not answered
    least = max(_LEAST_DOCUMENTS, _LEAST_SHARE_IF_LONG * len(texts))
    titles = sorted(title for title in rows if len(rows[title]) >= least)

    def is_heading(title: str) -> bool:
        own, others = rows[title], (rows[other] for other in titles if other != title)
        return 2 * own_lines[title] >= len(own) or any(
            len(own & other) >= _LEAST_IN_ONE_FORM * max(len(own), len(other)) for other in others
        )

    def is_also_said(title: str) -> bool:
        if "\\" in title:  # It would end the quotation in the pattern.
            return True
        clause = rf"(?im)(^|[.!?,;])\s*\Q{title}\E\s*($|[.!?,;])"
        saying = np.flatnonzero(pc.match_substring_regex(column, clause).to_numpy(False))
        return len({*saying.tolist()} - rows[title]) >= _LEAST_DOCUMENTS

    column = pa.array(texts, pa.large_string())
    titles = [title for title in titles if not is_also_said(title)]
    found, seen = [], {0, *(each for passage in known for each in passage.hashes)}
    for title in filter(is_heading, titles):
        [(data, _, spans, offsets, _)] = Cleaner().in_runs(pa.chunked_array([[title]]))
        words, starts = word_hashes(data, spans), clause_starts(data, spans, offsets)
        if hashes := {*np.concatenate(stretch_hashes(words, starts, offsets)[:2]).tolist()} - seen:
            found.append(Passage(tuple(sorted(hashes)), round(len(rows[title]) / len(texts), 4)))
            seen |= hashes
    return found


def masks_in(texts: pa.ChunkedArray) -> frozenset[str]:
    """Find the spellings that stand for what was hidden, such as "XXXX" and "[REDACTED]"."""

    def having(pattern: str) -> list[str]:
        return texts.filter(pc.match_substring_regex(texts, pattern)).to_pylist()

    def documents(pattern: str, among: Iterable[str]) -> Counter[str]:
        find = re.compile(rf"(?<![^\W_]){pattern}(?![^\W_])").findall
        return Counter(form for text in among for form in {*find(text)})

    # "XX" is a mask only where "XXXX" is one, and capitals stand out only after small letters.
    crosses = documents("[Xx]{2,}", having("[Xx]{2}"))
    masks = {*crosses} if any(len(form) >= len("XXXX") for form in crosses) else set()
    masks.update(documents(rf"\w*[a-z]\W{{1,2}}({_BARE_MASKS})", having(_BARE_MASKS)))
    is_mask = re.compile(rf"(?:^|[_ ])(?:{_MASKS})(?:$|[_ \d])", re.IGNORECASE).search
    inside = (filter(is_mask, _BRACKETED.findall(text)) for text in having(_BRACKETED.pattern))
    for form, count in documents("[A-Za-z]{2,}", map(" ".join, inside)).items():
        if count >= _LEAST_DOCUMENTS and 2 * count > len(having(rf"(\b|_){form}(\b|_)")):
            masks.add(form)
    return frozenset(masks)

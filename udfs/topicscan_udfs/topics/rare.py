"""What the ordinary topics miss: rare themes, and texts on other subjects.

An ordinary topic wins some documents by chance. For a theme of 100 in a million, those would be
most of what it has. So the odds that a document with L distinct words is about a rare theme are

    exp(Σ_w log(1 + rate_w / ((1 − λ) outside_w lift_w)) + L log(1 − λ) − threshold)

Each word comes from the theme's key words with probability λ = Σ_w rate_w. `outside` is a word's
probability elsewhere, and `lift` is how much more likely the document's ordinary topics make it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import Documents, count_words
from topicscan_udfs.kernels.lanes import padded, times
from topicscan_udfs.kernels.tables import laid_out, row_maxima, scores_of
from topicscan_udfs.text.tokeniser import Tokenised
from topicscan_udfs.topics.inference import TopicCounts, Topics, expected, from_counts

_LEAST_LIFT = 0.3  # Any word may turn up in any topic.
_HOPELESS = -5  # log odds
_PASSES = 5

RANKS = 40  # A rank is from 0, the worst, to this.
_LENGTHS = 12  # Each has twice as many words as the one before.
_LEAST_ALIKE = 100  # With fewer documents of a length, those of all lengths stand in.
_DOCUMENTS_AT_ONCE = 4096

# At 1 a word or two would fit as well as a page does, and at 0.5 any long text would fit.
_LENGTH_POWER = 0.75
_SKIPPED_WEIGHT = 2  # in unknown words, of a stop word beyond the sample's usual share


class RareTheme(NamedTuple):
    terms: list[str]  # its key words, the commonest first
    words: list[str]  # the same, as they are shown
    rates: list[float]
    outside: list[float]
    threshold: float
    documents: int  # that had it, where it was found
    share: float  # of the documents there

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "RareTheme":
        return cls(*(record[name] for name in cls._fields))


def bags_of(documents: Documents, size: int) -> csr_array:
    """Return documents x words, with a 1 for each distinct word."""
    (words, offsets), _ = count_words(documents, size)
    return csr_array((np.ones(len(words), np.float32), words, offsets), (documents.size, size))


def _documents_of(bags: csr_array) -> Documents:
    return Documents(bags.indices.astype(np.int32), bags.indptr.astype(np.int64))


def log_odds(
    lifts: csr_array, lengths: np.ndarray, rates: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Return each document's log odds, before the threshold. `lifts` is documents x key words."""
    cells, rest = lifts.tocoo(), 1 - rates.sum()
    gains = np.log1p(rates[cells.col] / (rest * outside[cells.col] * cells.data))
    return np.bincount(cells.row, gains, lifts.shape[0]) + lengths * np.log(rest)


@kernel
def _probabilities(bags: Documents, phi: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """Return Σ_k Φ_kw θ_k for each word of each document."""
    found = np.zeros(len(bags.words))
    for document in range(len(mixtures)):
        for entry in range(bags.offsets[document], bags.offsets[document + 1]):
            for k in range(mixtures.shape[1]):
                found[entry] += phi[bags.words[entry], k] * mixtures[document, k]
    return found


class Lifts:
    """How many times as likely as in the corpus at large a document's topics make a word."""

    def __init__(self, model: TopicCounts, topics: Topics) -> None:
        sizes = model.counts.sum(axis=0) + model.counts.shape[0] * model.beta
        self._topics, self._shares = topics, sizes / sizes.sum()

    def mixtures(self, bags: csr_array) -> np.ndarray:
        return np.nan_to_num(expected(_documents_of(bags), self._topics, _PASSES))

    def of(self, bags: csr_array, mixtures: np.ndarray) -> csr_array:
        """Return the lift of each word in each document."""
        documents, phi = _documents_of(bags), self._topics.phi
        as_one = Documents(documents.words, np.array([0, len(documents.words)]))
        usual = _probabilities(as_one, phi, self._shares[None].astype(np.float32))
        lifts = _LEAST_LIFT + (1 - _LEAST_LIFT) * _probabilities(documents, phi, mixtures) / usual
        return csr_array((lifts, bags.indices, bags.indptr), bags.shape)


class RareTest:
    def __init__(self, themes: Sequence[RareTheme], terms: Sequence[str], lifts: Lifts) -> None:
        numbers = {term: number for number, term in enumerate(terms)}
        self._size, self._lifts, self._themes = len(terms), lifts, []
        for theme in themes:
            words = np.array([numbers.get(term, -1) for term in theme.terms])
            rates, outside = np.array([theme.rates, theme.outside])[:, words >= 0]
            self._themes.append((words[words >= 0], rates, outside, theme.threshold))
        keys = [words for words, *_ in self._themes]
        self._keys = np.unique(np.concatenate([np.zeros(0, int), *keys]))

    def _log_odds(self, lifts: csr_array) -> np.ndarray:
        lengths, of_keys = np.diff(lifts.indptr), lifts[:, self._keys].tocsc()
        found = np.zeros((lifts.shape[0], 1 + len(self._themes)))
        for column, (words, rates, outside, threshold) in enumerate(self._themes, 1):
            own = of_keys[:, np.searchsorted(self._keys, words)]
            found[:, column] = log_odds(own, lengths, rates, outside) - threshold
            found[np.bincount(own.indices, minlength=len(found)) == 0, column] = -np.inf
        return found

    def probabilities(self, documents: Documents) -> np.ndarray:
        """Return documents x themes of probabilities. Only the few likely ones need topics."""
        bags = bags_of(documents, self._size)
        at_best = self._log_odds(bags * _LEAST_LIFT)[:, 1:].max(axis=1, initial=-np.inf)
        found, rows = np.zeros((bags.shape[0], len(self._themes))), at_best > _HOPELESS
        lifts = self._lifts.of(bags[rows], self._lifts.mixtures(bags[rows]))
        found[rows] = softmax(self._log_odds(lifts), axis=1)[:, 1:]
        return found.astype(np.float32)


def ordinary_and_rare(
    model: TopicCounts, rare: Mapping[int, RareTheme], terms: Sequence[str]
) -> tuple[Topics, RareTest | None]:
    """Return topics among which the rare ones get no word, and the test that gives those."""
    topics = from_counts(model)
    topics.phi[:, [*rare]] = 0
    return topics, RareTest([*rare.values()], terms, Lifts(model, topics)) if rare else None


def with_rare_weights(mixtures: np.ndarray, topics: Sequence[int], rare: np.ndarray) -> np.ndarray:
    """Put the probabilities of the rare `topics` into the mixtures, and scale the rest to fit."""
    is_empty = np.isnan(mixtures[:, :1])
    mixtures[:, topics] = 0
    mixtures *= (1 - rare.sum(axis=1, keepdims=True)).clip(0) / mixtures.sum(1, keepdims=True)
    mixtures[:, topics] = np.where(is_empty, np.nan, rare)
    return mixtures


class Fits:
    """How well a model explains documents: the cosine of their words with the nearest topic's.

    Both are weighted by rarity. A topic's common words decide the fit, so a rare theme fits badly
    even if some topic has taken it in.
    """

    def __init__(self, counts: csr_array) -> None:
        totals = counts.sum(axis=1)
        rarities = np.log((totals.sum() + 1) / (totals + 1)).clip(0.1)
        cells = counts.tocoo()
        values = cells.data * rarities[cells.row]
        norms = np.sqrt(np.bincount(cells.col, values**2, counts.shape[1])).clip(1e-9)
        self._centres = np.zeros((len(totals), padded(counts.shape[1])), np.float32)
        self._centres[cells.row, cells.col] = values * rarities[cells.row] / norms[cells.col]
        self._squares, self._unknown = rarities**2, np.log(totals.sum() + 1) ** 2

    def __call__(self, documents: Documents, unknown: np.ndarray | int = 0) -> np.ndarray:
        """Return each document's fit and class of length. `unknown` counts its other words."""
        bags = bags_of(documents, len(self._squares))
        best = np.zeros(documents.size)
        for first in range(0, documents.size, _DOCUMENTS_AT_ONCE):
            rows = slice(first, first + _DOCUMENTS_AT_ONCE)
            best[rows] = times(bags[rows], self._centres).max(axis=1)
        norms = np.sqrt(bags @ self._squares + unknown * self._unknown).clip(1e-9)
        lengths = np.log2((np.diff(bags.indptr) + unknown).clip(1)).astype(int)
        return np.array([best / norms, lengths.clip(0, _LENGTHS - 1)])


def usual_fits(fits: np.ndarray) -> list[list[float]]:
    """Return, for each class of length, the fits at which the ranks change."""
    values, lengths = fits
    alike = (values[lengths == length] for length in range(_LENGTHS))
    steps = (np.arange(RANKS) + 0.5) / RANKS
    return [
        np.quantile(each if len(each) >= _LEAST_ALIKE else values, steps).round(4).tolist()
        for each in alike
    ]


def ranks_of(fits: np.ndarray, usual: list[list[float]]) -> np.ndarray:
    """Return each document's rank among ordinary documents of its length."""
    values, lengths = fits
    return (np.array(usual)[lengths.astype(int)] < values[:, None]).sum(axis=1)


def damped_bags(documents: Documents, size: int) -> csr_array:
    """Return documents x words, where a word that is used n times counts 1 + ln n."""
    bags, repeats = count_words(documents, size)
    return csr_array((1 + np.log(repeats, dtype=np.float32), *bags), (documents.size, size))


def confidence_of(fits: np.ndarray, halfway: float) -> np.ndarray:
    """Return fit³ / (fit³ + halfway³), which is from 0 to 1."""
    ratios = fits / halfway
    cubes = ratios * ratios * ratios
    return cubes / (1 + cubes)


class Scope(NamedTuple):
    """What a model's sample is about, by which it knows a text on another subject.

        fit = max_k Σ_w log(1 + p(w | group k of the sample) / p(w | any subject)) / (words + 1)^¾

    Unknown words add only to the length. So do stop words, where the sample has far fewer.
    """

    table: csr_array  # float32, words x groups: the logarithms
    kept_share: float  # of the sample's words, those that are not skipped
    halfway: float  # the fit that has a confidence of 0.5
    limit: float  # the confidence below which a text is unsure, unless the user gives another

    def lengths(self, bags: csr_array, words: Tokenised) -> np.ndarray:
        """Return what each text's sum is divided by."""
        skipped = (self.kept_share * words.form_counts - words.lengths).clip(0)
        counts = bags.sum(axis=1) + words.unknown_counts + _SKIPPED_WEIGHT * skipped
        return (counts + 1) ** _LENGTH_POWER

    def gauge(self) -> Callable[[Tokenised], np.ndarray]:
        """Return the function that gives each text its confidence. Make it once."""
        table = laid_out(self.table)

        def confidence(words: Tokenised) -> np.ndarray:
            bags = damped_bags(words.documents, self.table.shape[0])
            fits = row_maxima(scores_of(bags, table)) / self.lengths(bags, words)
            return confidence_of(fits, self.halfway).astype(np.float32)

        return confidence

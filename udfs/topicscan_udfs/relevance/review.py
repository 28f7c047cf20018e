"""What a fitted model says of a labelled document: its roles, and how far its label holds."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents, count_words, offsets_of, owners
from topicscan_udfs.kernels.randomness import stream_of
from topicscan_udfs.relevance.calibrating import LEAST_DOUBTING_ODDS
from topicscan_udfs.relevance.fitting import RoleCounts
from topicscan_udfs.relevance.roles import RolePriors, Shared, run_apart

_SWEEPS = 40
NO_CLASS = -1
# A classifier often misses a document's lesser labels. So where it finds another of the document's
# labels the most probable, a label is doubted only if a rival is plausible, or it is next to
# impossible itself.
_PLAUSIBLE, _NEXT_TO_IMPOSSIBLE = 0.3, 0.01


class RoleModel(NamedTuple):
    counts: RoleCounts
    background: np.ndarray  # per word: the counts that φ_b is made of
    priors: RolePriors
    seed: int


@kernel
def _streams(documents: Documents, seed: int) -> np.ndarray:
    keys = np.empty(len(documents.offsets) - 1, np.uint64)
    for document in range(len(keys)):
        keys[document] = stream_of(
            seed, documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        )
    return keys


def word_roles(
    model: RoleModel, documents: Documents, classes: np.ndarray
) -> tuple[Documents, np.ndarray]:
    """Each document's distinct words, and their expected tokens in each role.

    The class's topic is taken without the document's part in it, or a document would vouch for its
    own rare words.
    """
    (relevant, whole, *_), priors = model.counts, model.priors
    bags, repeats = count_words(documents, len(model.background))
    if not len(repeats):
        return bags, np.zeros((0, 3))
    cells = classes[owners(bags)], bags.words
    from_others = relevant[cells] * (1 - repeats / np.maximum(whole[cells], repeats))
    shared = Shared(
        np.column_stack([model.background[bags.words], from_others]) + priors.beta,
        np.array([model.background.sum() + priors.beta_total, 0]),
        np.array([0.0, 1.0]),
    )
    slots = np.repeat(np.arange(len(repeats), dtype=np.int32), repeats)
    sums, totals = np.zeros((len(slots), 3)), relevant.sum(axis=1)[classes] + priors.beta_total
    keys = _streams(documents, model.seed)
    run_apart(Documents(slots, documents.offsets), shared, totals, priors, keys, _SWEEPS, sums)
    return bags, np.add.reduceat(sums, offsets_of(repeats)[:-1])


def role_shares(model: RoleModel, documents: Documents, classes: np.ndarray) -> np.ndarray:
    """Each document's background, relevant and other shares: NaN for one without words."""
    bags, counts = word_roles(model, documents, classes)
    sums = np.column_stack([np.bincount(owners(bags), role, bags.size) for role in counts.T])
    return sums / np.where(documents.lengths, documents.lengths, np.nan)[:, None]


class Verdicts(NamedTuple):
    """The classifier's view of (document, label) pairs."""

    label_probability: np.ndarray
    best_class: np.ndarray  # never another of the document's labels; NO_CLASS to drop the label
    best_probability: np.ndarray
    is_misspelt: np.ndarray  # Then the best class is the one that was meant.


def verdicts_of(
    probabilities: np.ndarray,
    given: csr_array,
    rows: np.ndarray,
    classes: np.ndarray,
    meant: np.ndarray,
) -> Verdicts:
    """`given` is true for each document's labels. `meant` has the class that each may misspell."""
    lacking = probabilities.copy()
    lacking[given.nonzero()] = -1
    own, rivals = probabilities[rows, classes], lacking.argmax(axis=1)[rows]
    rival, top = lacking[rows, rivals], probabilities.max(axis=1)[rows]
    has_rival = (rival > own) & (rival >= np.minimum(top, _PLAUSIBLE))
    is_needless = (own < _NEXT_TO_IMPOSSIBLE) & (top > own)
    # A likeness of spelling may be chance, so the text must suit that class too.
    alike = np.where(meant[classes] == NO_CLASS, -1, lacking[rows, meant[classes]])
    is_misspelt = (alike > own) & (LEAST_DOUBTING_ODDS * alike > rival)
    cases = [is_misspelt, has_rival, is_needless]
    best = np.select(cases, [meant[classes], rivals, NO_CLASS], classes)
    return Verdicts(own, best, np.select(cases, [alike, rival, top], own), is_misspelt)


class HeldOut(NamedTuple):
    """Verdicts on the classifier's own training documents, from folds that left them out."""

    keys: np.ndarray  # sorted; a key is the document's hash plus the class
    verdicts: Verdicts

    def replace_in(self, verdicts: Verdicts, keys: np.ndarray) -> Verdicts:
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_held = self.keys[places] == keys
        pairs = zip(self.verdicts, verdicts, strict=True)
        return Verdicts(*(np.where(is_held, held[places], direct) for held, direct in pairs))

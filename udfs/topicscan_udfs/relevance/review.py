"""What a fitted model says of a labelled document: its roles, and how far its label holds."""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.kernels.documents import Documents, count_words, offsets_of, owners
from topicscan_udfs.kernels.randomness import stream_of
from topicscan_udfs.relevance.fitting import RoleCounts
from topicscan_udfs.relevance.roles import RolePriors, Shared, run_apart

_SWEEPS = 40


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
    best_class: np.ndarray
    best_probability: np.ndarray


def verdicts_of(probabilities: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> Verdicts:
    best = probabilities.argmax(axis=1)[rows]
    return Verdicts(probabilities[rows, classes], best, probabilities[rows, best])


class HeldOut(NamedTuple):
    """Verdicts on the classifier's own training documents, from folds that left them out."""

    keys: np.ndarray  # sorted; a key is the document's hash plus the class
    verdicts: Verdicts

    def replace_in(self, verdicts: Verdicts, keys: np.ndarray) -> Verdicts:
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_held = self.keys[places] == keys
        pairs = zip(self.verdicts, verdicts, strict=True)
        return Verdicts(*(np.where(is_held, held[places], direct) for held, direct in pairs))

"""BERTopic in both of its usual set-ups, on embeddings that are given."""

import numpy as np
from bertopic import BERTopic
from bertopic.cluster import BaseCluster
from bertopic.dimensionality import BaseDimensionalityReduction
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from umap import UMAP


class _Reduced:
    """Stands in for UMAP, so that both set-ups share one run of it."""

    def __init__(self, reduced: np.ndarray) -> None:
        self._reduced = reduced

    def fit(self, *_: object, **__: object) -> "_Reduced":
        return self

    def transform(self, _: np.ndarray) -> np.ndarray:
        return self._reduced


def _fitted(texts: list[str], vectors: np.ndarray, topics: int, seed: int) -> list[BERTopic]:
    """By HDBSCAN reduced to that many topics, and by k-means."""
    own = {"n_neighbors": 15, "n_components": 5, "min_dist": 0.0, "metric": "cosine"}  # BERTopic's
    reduced = _Reduced(UMAP(**own, random_state=seed).fit_transform(vectors))
    models = (
        BERTopic(umap_model=reduced, nr_topics=topics + 1),  # It counts the outliers as a topic.
        BERTopic(umap_model=reduced, hdbscan_model=KMeans(topics, n_init=10, random_state=seed)),
    )
    return [model.fit(texts, vectors) for model in models]


def centres(texts: list[str], vectors: np.ndarray, topics: int, seed: int) -> list[np.ndarray]:
    """Each topic's mean embedding, in both set-ups."""
    fitted = _fitted(texts, vectors, topics, seed)
    return [normalize(model.topic_embeddings_[model._outliers :]) for model in fitted]


def default_names(
    texts: list[str], vectors: np.ndarray, topics: int, seed: int
) -> list[tuple[list[str], np.ndarray]]:
    """The names, without their numbers and underscores, and each text's topic, in both set-ups."""
    return [
        ([" ".join(name.split("_")[1:]) for name in names], np.array(model.topics_))
        for model in _fitted(texts, vectors, topics, seed)
        for names in [[model.topic_labels_[topic] for topic in range(max(model.topics_) + 1)]]
    ]


def zero_shot(
    texts: list[str], vectors: np.ndarray, descriptions: list[str], encoder: str, limit: float
) -> list[int]:
    """Each text's description, or -1 where it was left to the topics that BERTopic finds itself."""
    model = BERTopic(
        embedding_model=encoder,
        zeroshot_topic_list=descriptions,
        zeroshot_min_similarity=limit,
        umap_model=BaseDimensionalityReduction(),
        hdbscan_model=KMeans(2, random_state=0),  # How the rest are grouped changes no score.
    ).fit(texts, vectors)
    numbers = {description: number for number, description in enumerate(descriptions)}
    return [numbers.get(model.topic_labels_[topic], -1) for topic in model.topics_]


def transformer(texts: list[str], encoder: object, topics: int) -> BERTopic:
    """A fitted model whose `transform` is its quickest: the encoder, and the nearest centre."""
    model = BERTopic(embedding_model=encoder, hdbscan_model=KMeans(topics, random_state=0))
    model.umap_model = BaseDimensionalityReduction()
    model.fit(texts)
    model.hdbscan_model = BaseCluster()  # as in a model that was saved and loaded
    return model

"""What the page is given for its search."""

import topicscan
from topicscan.report import content as words
from topicscan.report.content import search_data, word_data


def model_of(texts, **rules):
    settings = {f"text.{key}": value for key, value in rules.items()} | {"learn.sweeps": 10}
    return topicscan.fit(texts, 2, learner="lda", settings=settings)._model


def test_a_phrase_brings_its_parts_even_if_the_page_lacks_them(monkeypatch):
    monkeypatch.setattr(words, "_COMMON_WORDS", 1)
    texts = [f"Foreign exchange rate, often{row % 9}, ubiquity" for row in range(40)]
    texts += [f"Lost, often{row % 9}, bag, ubiquity" for row in range(160)]
    model = model_of(texts, phrases=True, clean=False, max_doc_share=0.9)
    shown, listed = word_data(model)
    data = search_data(model, listed)
    spelt = [*shown["texts"], *data["moreWords"]]
    joined = {spelt[own]: (spelt[first], spelt[second]) for first, second, own in data["phrases"]}
    assert joined == {
        "foreign exchange rate": ("foreign exchange", "rate"),
        "foreign exchange": ("foreign", "exchange"),
    }
    assert "foreign" in data["moreWords"]
    assert spelt[data["firstCommon"] :] == ["ubiquity"]
    assert data["stems"] is None

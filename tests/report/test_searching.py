"""What the page is given for its search, against the real stemmers."""

import pytest
import Stemmer

import topicscan
from topicscan.report import words
from topicscan.report.searching import search_data
from topicscan.report.words import word_data

# The words of a model, forms of them that it never saw, and words that only look like such forms.
LANGUAGES = {
    "en": ("fee study city care hoping planned run", "fees studies cities caring runs", "feel car"),
    "de": ("haus kinder karten zahlung", "hauses kind karte kindern", "karton"),
    "fr": ("carte paiements bloquée banque", "cartes paiement bloqué banques", "carton"),
    "es": ("tarjeta pagos cobrado banco", "tarjetas pago cobrados bancos", "pagoda"),
    "ru": ("карта платежи банком счету", "карту карты платеж банка счетом", "картон"),
    "fi": ("talossa kirjan autolla", "talolla autossa auton", "talous"),
}


def model_of(texts, **rules):
    settings = {f"text.{key}": value for key, value in rules.items()} | {"learn.sweeps": 10}
    return topicscan.fit(texts, 2, learner="lda", settings=settings)._model


def forms_by_stem(data):
    endings, patterns, numbers = map(data["forms"].get, ("endings", "patterns", "patternOf"))
    return {
        stem: {
            stem.removesuffix(old) + new
            for bit, (old, new) in enumerate(endings)
            if int(patterns[number], 16) >> bit & 1
        }
        for stem, number in zip(data["stems"], numbers, strict=True)
    }


@pytest.mark.parametrize("language", LANGUAGES)
def test_unseen_forms_lead_to_their_stems_and_to_no_other(language):
    seen, unseen, unrelated = map(str.split, LANGUAGES[language])
    model = model_of([" ".join(seen)] * 20, stem=True, language=[language])
    stem_of = Stemmer.Stemmer(model.vocabulary.lexicon.rules.stemmer).stemWord
    forms = forms_by_stem(search_data(model, word_data(model)[1]))
    assert [word for word in unseen if word not in forms[stem_of(word)]] == []
    assert all(stem_of(form) == stem for stem, own in forms.items() for form in own)
    assert not {*unrelated} & set().union(*forms.values())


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
    assert data["forms"] is None

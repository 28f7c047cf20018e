"""A word has one form, whatever its case, its marks or its particles."""

import sys

import numpy as np
import pytest

import topicscan
from tests.released.stored import FIXTURES
from topicscan import InputError
from topicscan_udfs.text.rules import korean_analyser

TURKISH = [
    "Bu kapı çok kısa ve ılık su için sınır yok",
    "BU KAPI ÇOK KISA VE ILIK SU İÇİN SINIR YOK",
    "Ama sinir ile ilgili bir şey instagram gibi değil",
    "AMA SİNİR İLE İLGİLİ BİR ŞEY Instagram GİBİ DEĞİL",
]
KOREAN = [
    *(f"{noun} 너무 비쌌어요" for noun in ("요금이", "요금은", "요금도", "요금들이")),
    *(f"{noun} 고쳐 주세요" for noun in ("냉장고를", "냉장고만", "냉장고부터", "냉장고")),
]


def vocabulary(texts, **text):
    settings = {f"text.{key}": value for key, value in text.items()}
    return set(topicscan.fit(texts * 3, 2, settings=settings).vocabulary)


@pytest.mark.parametrize("text", [{}, {"language": "tr"}])
def test_in_turkish_i_is_the_capital_of_the_dotless_letter(text):
    found = vocabulary(TURKISH, **text)
    assert found == vocabulary(TURKISH[::2], **text)
    assert found >= {"kapı", "ılık", "sınır", "sinir", "instagram"}


def test_turkish_among_english_changes_no_english_word():
    english = ["Invoice is missing in this IBM billing portal, and it is still inactive"] * 8
    found = vocabulary([*english, *TURKISH[:2]])
    assert found >= {"invoice", "ibm", "kapı"}
    assert not found & {"kapi", "ınvoice"}


def test_azerbaijani_is_known_by_its_letters():
    found = vocabulary(["Qapı sınıqdır, ödəniş yoxdur", "QAPI SINIQDIR, ÖDƏNİŞ YOXDUR", "BAKI"])
    assert found == {"qapı", "sınıqdır", "ödəniş", "yoxdur", "bakı"}


@pytest.mark.parametrize("stem", [False, True])
@pytest.mark.parametrize(
    ("language", "usual", "others"),
    [
        ("ar", "الإقامة", "الاقامه الإِقَامَة الإقـــامة"),
        ("ar", "مقهى", "مقهي مَقْهًى"),
        ("fa", "کشتی", "كشتي کِشتی"),
        ("ur", "مدرسہ", "مدرسه مَدرَسہ"),
        ("he", "שולחן", "שׁוּלְחָן"),
        ("el", "καφέ", "ΚΑΦΕ"),
        ("ru", "полёт", "полет"),
    ],
)
def test_marks_and_variants_make_no_new_word(language, usual, others, stem):
    texts = [f"{word} router" for word in (usual, usual, usual, *others.split())]
    languages = ["ar", language] if language in ("fa", "ur", "he") else [language]
    assert vocabulary(texts, language=languages, stem=stem) == {usual, "router"}


def test_stop_words_are_matched_in_every_spelling(tmp_path):
    (tmp_path / "stop.txt").write_text("الشَّرِكَة\nKAPI", "utf-8")
    own = {"stop_words": str(tmp_path / "stop.txt")}
    assert vocabulary(["فِي الشركه إلي مكتب", "مطار الـى"], language="ar", **own) == {"مكتب", "مطار"}
    assert "kapı" not in vocabulary(TURKISH, **own)


def test_a_korean_noun_is_one_word_whatever_its_particle(tmp_path):
    topicscan.fit(KOREAN * 3, 2).save(tmp_path / "model")
    model = topicscan.load(tmp_path / "model")
    assert set(model.vocabulary) - {"너무", "주다"} == {"요금", "냉장고", "비싸다", "고치다"}
    topics = model.label(["냉장고에서는", "냉장고", "요금으로"])["top_topic"]
    assert topics[0] == topics[1] != topics[2]


def test_korean_without_its_extra_is_refused(monkeypatch):
    model = topicscan.fit(KOREAN * 3, 2)
    korean_analyser.cache_clear()
    monkeypatch.setitem(sys.modules, "kiwipiepy", None)
    with pytest.raises(InputError, match=r"topicscan\[korean\]"):
        topicscan.fit(KOREAN * 3, 2)
    with pytest.raises(InputError, match=r"topicscan\[korean\]"):
        model.infer(["요금이"])
    assert "요금이" in vocabulary(KOREAN, language="none")


def test_a_stored_model_keeps_its_spelling():
    model = topicscan.load(FIXTURES / "cleaned-v2")
    assert np.isnan(model.infer(["ov\u0640en"])).all()
    assert not np.isnan(topicscan.fit(["oven flour"] * 4, 2).infer(["ov\u0640en"])).any()

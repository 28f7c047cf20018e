import numpy as np
import pyarrow as pa
import pytest

import topicscan
from tests.planted import THEMES
from topicscan.text.boilerplate import form_headings, masks_in

FORMS = {
    "bugzilla": (
        "User Agent: {}\n\nSteps to reproduce:\n{}\n\nActual results:\n{}\nAdditional Info: {}"
    ),
    "jira": "h2. Environment\n{}\nh2. Steps to reproduce\n{}\n{}\n*Actual results:* {}",
    "github": "### Expected behavior\r\n{}\r\n**Steps to reproduce**\r\n{}\r\n{} {}",
    "one line": "User Agent: {}. Steps to reproduce: {}. Actual results: {}. {}",
}
HEADINGS = "agent steps reproduce actual results additional info environment expected behavior"


def filled(form, size=400):
    """Only one theme's writers use the form, so its headings would tell that theme."""
    random, texts = np.random.default_rng(0), []
    for theme in random.choice([*THEMES], size):
        answers = [" ".join(random.choice(THEMES[theme], 4)) for _ in range(4)]
        texts.append(form.format(*answers) if theme == "sky" else " ".join(answers))
    return texts


def all_words(model):
    features = model._model.head.wording.words
    return {word for term in (*model.vocabulary, *features) for word in term.split()}


@pytest.mark.parametrize("form", FORMS)
def test_a_forms_headings_are_no_words(form):
    texts = [
        f"{text} the user {n}" if n % 9 == 0 else text for n, text in enumerate(filled(FORMS[form]))
    ]
    words = all_words(topicscan.fit(texts, 4, learner="themes"))
    assert words.isdisjoint(HEADINGS.split())
    assert "user" in words


@pytest.mark.parametrize("form", ["Billing: {} {} {} {}", "Billing: {}\nTypeError: {} {} {}"])
def test_a_label_that_tells_the_subject_stays(form):
    words = all_words(topicscan.fit(filled(form), 4, learner="themes"))
    assert "billing" in words
    assert ("typeerror" in words) == ("TypeError" in form)


def test_masks_are_no_words_even_in_a_stored_model(tmp_path):
    form = "{} on XX/XX/XXXX {} to EMAIL or [REDACTED] {} <PERSON> had an X-ray, XXL {} by email"
    texts = [text.replace("X-ray, XXL", f"X-ray {n} XXL") for n, text in enumerate(filled(form))]
    topicscan.fit(texts, 4, learner="themes").save(tmp_path / "model")
    model = topicscan.load(tmp_path / "model")
    assert all_words(model).isdisjoint({"xx", "xxxx", "redacted", "person"})
    assert {"ray", "xxl", "email"} <= all_words(model)
    assert np.isnan(model.infer(["EMAIL XXXX", "email"])[:, 0]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "masks"),
    [
        ("call [PHONE_NUMBER] or {{first name}}", {"PHONE", "NUMBER", "first", "name"}),
        ("it was [redacted]", {"redacted"}),
        ("two XX chromosomes, love xx", set()),
        ("GIVE ME YOUR PHONE NUMBER", set()),
        ("[HDFS] the URL is wrong", set()),
    ],
)
def test_what_is_a_mask(text, masks):
    assert masks_in(pa.chunked_array([[text] * 5 + [None]])) == masks


def test_a_heading_that_people_also_say_stays():
    texts = filled("{} {} {} {}")
    texts[:20] = [f"Login failed:\n{text}" for text in texts[:20]]
    assert form_headings(texts, [])
    texts[20:30] = [f"{text}. Login failed." for text in texts[20:30]]
    assert not form_headings(texts, [])

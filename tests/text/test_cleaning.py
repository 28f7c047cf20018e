"""What cleaning removes from one text, what it keeps, and where the words then lie."""

import base64
import html
import time
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.breakers import WordBreaker

from tests.text.test_tokeniser import kernel_words
from topicscan_udfs.text.cleaner import Cleaner
from topicscan_udfs.text.noise import without_blanks
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import Tokeniser, original_spans

CLEAN, PLAIN = (TextRules(frozenset({"don't"}), clean=clean) for clean in (True, False))
PIECES = st.sampled_from(
    [
        *"<>&;@#.:/\\()[]{}!`+-_=\"' \n\t\x1b\x0e\x13é火ก𠮷😀\ufe0f\u20e3",
        *("ab", "XR", "200", "f00d1e5", "<!--", "-->", "<style>", "</style>", "&amp;", "&eacute;"),
        *("&lt;", "&#39;", "://", "www.", ".net", "at a.B(C.java:1)", "{code}", "_x000D_", "[31m"),
    ]
)
NOISY = st.lists(PIECES, max_size=40).map("".join)


def words(text, rules=CLEAN):
    return kernel_words(pa.array([text]), rules)[0]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('<div class="a > b"><P>oven&nbsp;flour</P><br/></div>', "oven flour"),
        ("<STYLE>p {color: red}</STYLE>oven<script>let top</script><!-- <b>old</b> -->", "oven"),
        ("<style>never closed", "never closed"),
        ('oven <img src="http://cut.example/in the midd', "oven"),
        ("&lt;a href=&quot;page&quot;&gt;oven&lt;/a&gt; &amp;nbsp;flour", "oven flour"),
        ("caf&eacute; na&#239;ve &#xC9;cole don&#39;t &quot;oven&quot;", "café naïve école oven"),
        ("if heat <low or far too high> stop", "if heat low or far too high stop"),
        ("fish &chips; R&D", "fish chips"),
        ("see https://a.example/b_(c)?d=e#f, (www.b.example/top) t.co/abc oven", "see oven"),
        ("[the oven](https://a.example/x) [flour](docs/flour.md)", "the oven flour"),
        ("[the oven|https://a.example/x] [~someone] !shot.png|thumbnail!", "the oven"),
        ("RT @cook: mail first.last@post.example.org or #baking", "mail or baking"),
        ("bought on shop.com today", "bought on shop today"),
        ("h2. Oven\n{code:java}flour{code}\n```python\nsugar\n```", "oven flour sugar"),
        ("\x1b[1;31mERROR\x1b[0m \\u001b[32mgreen [0;33mamber", "error green amber"),
        ("oven_x000D_\nflour\\r\\nSugar", "oven flour sugar"),
        ("id 550e8400-e29b-41d4-a716-446655440000 9fceb02 0x00007f3a2c0012ab", "id"),
        (f"key {base64.b64encode(bytes(range(90, 180))).decode()} oven", "key oven"),
        ("TestS3AFileContextStatistics 0x80070005", "tests3afilecontextstatistics 0x80070005"),
        ("XR-200 xr-900 E-41 CVE-2021-44228", "xr-200 xr-900 e-41 cve-2021-44228"),
        ("C++, C#. .NET ASP.NET well-known spark-3.5", "c++ c# .net asp.net well known spark"),
        ("step 1\ufe0f\u20e3 oven \u2139\ufe0f 🚀hot\u2764\ufe0f", "step oven hot"),
        ("茶 鱼 米饭 iPhone手机", "茶 鱼 米饭 iphone 手机"),
        ("/usr/local/lib/libfoo.so C:\\Users\\me\\report.pdf", "libfoo so report pdf"),
        ("look at Oven.heat() now", "look at oven heat now"),
        (
            "    private static Oven open(final Door door) {\nA new door",
            "oven open door door new door",
        ),
        ("On Mon, 3 Jun 2024, Cook <c@a.example> wrote:\n> oven", "oven"),
        (
            "java.io.IOException: Disk full\n\tat a.b.Oven.<init>(Oven.java:12) ~[oven.jar:1.0]\n"
            "\tat a.b.Oven.run(Native Method)\n\t... 3 more\nCaused by: a.b.HeatError: too hot",
            "ioexception disk full heaterror too hot",
        ),
        (
            'Traceback (most recent call last):\n  File "bake.py", line 3, in <module>\n'
            '    heat(oven)\n  File "<stdin>", line 1, in heat\nValueError: too hot',
            "valueerror too hot",
        ),
        (
            "TypeError: no oven\n    at Object.heat (/app/src/oven.js:10:15)\n    at main.js:1:2",
            "typeerror no oven",
        ),
        (
            "Null oven\n   at Kitchen.Oven.Heat(Int32 degrees) in C:\\src\\Oven.cs:line 42\nHelp",
            "null oven help",
        ),
    ],
)
def test_words(text, kept):
    assert words(text) == kept.split()


class TextOfPage(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.parts = []
        self.feed(page)
        self.close()

    def handle_data(self, text):
        if self.cdata_elem is None:
            self.parts.append(text)


prose = st.lists(st.sampled_from(["oven", "Café", "don't", "a < b", "R&D", '"hot"']), max_size=4)
pages = st.recursive(
    prose.map(lambda each: html.escape(" ".join(each)).replace("é", "&eacute;")),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(" ".join),
        st.builds(
            "<{0}{1}>{2}</{0}>".format,
            st.sampled_from(["p", "DIV", "o:p"]),
            st.sampled_from(["", " nowrap", ' title="one > two"', " id=top class='a b'"]),
            inner,
        ),
        st.sampled_from(["<br/>", "<!-- a <b> note -->", "<script>if (a<b) go()</script>"]),
    ),
)


@given(pages)
def test_html_gives_the_words_that_a_parser_finds(page):
    assert words(page) == words(" ".join(TextOfPage(page).parts), PLAIN)


@given(st.lists(st.sampled_from([*"abcé'’ ,;?\n", "! ", ". ", " - ", " (", " 12 "]), max_size=40))
def test_prose_is_split_as_without_cleaning(parts):
    assert words("".join(parts)) == words("".join(parts), PLAIN)


@given(
    st.lists(
        st.sampled_from(["火箭", "足球", "𠮷", "東京で", "ภาษา", "ไทย", "，", " "]), max_size=12
    )
)
def test_unspaced_scripts_are_cut_as_icu_cuts_them(parts):
    pieces = [fold(each) for each in WordBreaker("".join(parts), "") if each.strip("， ")]
    assert words("".join(parts), TextRules(min_length=1, clean=True)) == pieces


@settings(max_examples=300)
@given(st.lists(st.none() | NOISY, min_size=1, max_size=4))
def test_a_text_is_cleaned_alike_beside_any_other_and_its_words_keep_their_places(texts):
    column = pa.array(texts, pa.string())
    cleaned = Cleaner().strings(column)
    assert cleaned == [Cleaner().strings(column[row : row + 1])[0] for row in range(len(texts))]
    assert [*map(len, cleaned)] == [len(text or "") for text in texts]
    forms = Tokeniser(CLEAN, len).forms(column)
    rows = np.repeat(np.arange(len(texts)), np.diff(forms.offsets))
    for row, (start, end), (first, last) in zip(
        rows, original_spans(forms, False), forms.spans, strict=True
    ):
        word = forms.data[first:last].tobytes().decode()
        assert without_blanks(word) == html.unescape(html.unescape(texts[row][start:end]))


def growth(unit, size):
    """How many times as long eight times the text takes. It is about 64 if time is quadratic."""

    def seconds(size):
        column, started = pa.array([unit * (size // len(unit.encode()))]), time.thread_time()
        Cleaner()(column)
        return time.thread_time() - started

    seconds(1_000)
    return seconds(size) / max(seconds(size // 8), 0.002)


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["<", "@", "One line, said at a.B.c(B.java:1) again\n"])
def test_time_is_linear_in_the_largest_document(unit):
    assert growth(unit, 16 << 20) < 30


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(PIECES, min_size=1, max_size=5).map("".join))
def test_time_is_linear_in_any_repeated_text(unit):
    assert growth(unit, 200_000) < 30

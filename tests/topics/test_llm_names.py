import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import topicscan
from tests.conftest import Result, exit_code
from tests.planted import THEMES
from topicscan.topics.llm_names import name_in

SILENCE = object()


def completion(content, **more):
    message = {"role": "assistant", "content": content} | more
    return 200, json.dumps({"choices": [{"index": 0, "message": message}]})


def by_theme(question):
    theme = next(name for name, words in THEMES.items() if question.split()[1][:-1] in words)
    return completion(f'"All about {theme}."')


@pytest.fixture
def server(monkeypatch):
    """It answers as `server.answer` says, and keeps the requests in `server.asked`."""
    is_over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            made.asked.append(request)
            if (answer := made.answer(request["messages"][-1]["content"])) is SILENCE:
                is_over.wait()
                return
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(answer[1].encode())

        def log_message(self, *_):
            pass

    made = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    made.asked, made.answer, made.url = [], by_theme, f"http://127.0.0.1:{made.server_port}/v1"
    threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("OPENAI_BASE_URL", made.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    yield made
    is_over.set()
    made.shutdown()
    made.server_close()


@pytest.fixture
def name(four, tmp_path, capsys):
    four.save(tmp_path / "model")

    def run(*flags):
        folders = "--model", tmp_path / "model", "--out", tmp_path / "named"
        return Result(exit_code("edit", *folders, *flags), *capsys.readouterr())

    return run


def test_only_words_are_sent_and_the_users_names_stay(server, name, four, planted, tmp_path):
    assert name("--name", "0=Mine").code == 0
    assert not server.asked
    result = name("--name", "0=Mine", "--name-with", "tiny", "--overwrite")
    assert f"Sending to 'tiny' at {server.url}/: for each of 3 topics" in result.err
    assert [request["model"] for request in server.asked] == ["tiny"] * 3
    assert not any(text[:50] in json.dumps(server.asked) for text in planted)
    model = topicscan.load(tmp_path / "named")
    for theme, words in THEMES.items():
        topic = model.infer([" ".join(words)]).argmax()
        assert model.topic_names[topic] == (f"All about {theme}" if topic else "Mine")
    assert model.edit(undo=True).topic_names == four.topic_names
    assert four.edit(name_with="tiny").topic_names[1:] == model.topic_names[1:]


def examples_sent(server):
    questions = [request["messages"][-1]["content"] for request in server.asked]
    return [question.split("\nExample: ")[1:] for question in questions]


def test_a_topics_own_rows_are_sent_when_asked_for(server, four, planted):
    four.edit(name_with="tiny", texts=[None, "", *(f"{text}\n" * 9 for text in planted)])
    for topic, rows in enumerate(examples_sent(server)):
        assert [*map(len, {*rows})] == [300] * 5
        assert four.infer(rows).argmax(axis=1).tolist() == [topic] * 5
    with pytest.raises(topicscan.InputError, match="texts is only for name_with"):
        four.edit(drop=[0], texts=planted)


def test_the_command_says_that_it_sends_rows(server, name, planted, tmp_path, spark):
    (tmp_path / "rows.csv").write_text("\n".join(["body", *(f'"{text}"' for text in planted)]))
    rows = "--show-rows", tmp_path / "rows.csv", "--text-column", "body"
    assert "--show-rows is only for --name-with" in name(*rows).err
    result = name("--name-with", "tiny", *rows)
    assert "Up to 5 of its rows are sent too, cut to 300 characters." in result.err
    assert "No document" not in result.err
    assert [*map(len, examples_sent(server))] == [5] * 4


@pytest.mark.parametrize(
    "bad",
    [
        completion("I'm sorry, but I can't help with that."),
        completion(None, refusal="No."),
        completion("word " * 500),
        completion("Topic 0"),
        (200, "<html>A proxy's page</html>"),
        (200, '{"choices": []}'),
        (400, '{"error": {"message": "Filtered"}}'),
        SILENCE,
    ],
)
def test_a_topic_with_no_usable_answer_keeps_its_name(server, name, four, tmp_path, bad):
    questions = []

    def answer(question):
        questions.extend({question} - {*questions})
        place = questions.index(question)
        return bad if place == 1 else completion(f"Topic {place}")

    server.answer = answer
    result = name("--name-with", "tiny", "--timeout", 1 if bad is SILENCE else 60)
    assert "1 topic(s) keep their names" in result.err
    wanted = ["Topic 0", four.topic_names[1], "Topic 2", "Topic 3"]
    assert topicscan.load(tmp_path / "named").topic_names == wanted


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        ((401, '{"error": {"message": "Wrong key"}}'), "Wrong key", 1),
        ((500, "{}"), "500", 2),
        (SILENCE, "timed out", 2),
        (completion("???"), "was a name. The first was '???'", 4),
    ],
)
def test_an_endpoint_that_names_nothing_is_an_error(
    server, name, tmp_path, answer, message, requests
):
    server.answer = lambda _: answer
    error = name("--name-with", "tiny", "--timeout", 0.5 if answer is SILENCE else 60).error
    assert server.url in error
    assert message in error
    assert len(server.asked) == requests
    assert not (tmp_path / "named").exists()


def test_a_missing_set_up_is_explained(server, name, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "OPENAI_BASE_URL", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        )
        result = name("--name-with", "tiny")
    assert "Connection error" in result.error
    assert "secret" not in result.err
    monkeypatch.setenv("OPENAI_BASE_URL", "127.0.0.1/v1")
    assert "must start with http" in name("--name-with", "tiny").error
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "needs the variable OPENAI_BASE_URL" in name("--name-with", "tiny").error
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "needs the extra `names`" in name("--name-with", "tiny").error


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        ("**Name:** “Lost luggage”.\n\nBecause of the bags.", "Lost luggage"),
        ("<think>Hm.\nBags.</think>\nLost luggage", "Lost luggage"),
        ("Hm, bags\nThey are lost.\n</think>\n\nLost luggage", "Lost luggage"),
        ("Bags, then.</think>Lost luggage", "Lost luggage"),
        ("[THINK]Bags[/THINK]Lost luggage", "Lost luggage"),
        ("<think>\nHm, bags", None),
        ("I/O errors in C#", "I/O errors in C#"),
        ("行李丢失。", "行李丢失"),
        ("Here is a name for the group:", None),
        ('{"name": "Bags"}', None),
        ("Bags\x1b[2J", None),
        ("12345", None),
        ("", None),
    ],
)
def test_an_answer_is_tidied_or_refused(answer, wanted):
    assert name_in(answer) == wanted

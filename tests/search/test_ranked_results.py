import json

import openpyxl
import pandas as pd
import pytest

from tests.planted import planted_table

FORMULA = '=HYPERLINK("x") comet comet comet comet'


@pytest.fixture
def search(attempt, tmp_path):
    """Two rows share an id, and a column has a name that the results need."""
    rows = planted_table(80).to_pandas().assign(score=range(80), tags=[["a", "b"]] * 80)
    rows.loc[0, ["id", "text"]] = "a twin", FORMULA
    rows.loc[79, ["id", "text"]] = "a twin", "nothing of the kind"
    rows.to_parquet(tmp_path / "in.parquet")
    (tmp_path / "queries.tsv").write_text("z\tcomet\na\t=mortgage\nnone\tzebra\n")
    (tmp_path / "qrels.txt").write_text("z 0 00001 1\na 0 00070 1\n")
    given = ["--queries", tmp_path / "queries.tsv", "--feedback", tmp_path / "qrels.txt"]
    kept = [part for name in ("text", "score", "tags") for part in ("--keep", name)]

    def run(out, *flags):
        return attempt(
            "expand", tmp_path / "in.parquet", *given, *kept, "--out", tmp_path / out, *flags
        )

    return run, rows


def test_results_are_the_run_with_the_kept_columns_of_the_rows_that_were_found(search, tmp_path):
    run, rows = search
    assert "2 query(s) stopped at 25 documents" in run("out", "--depth", 25).out
    results = pd.read_parquet(tmp_path / "out/results")
    assert [*results] == [
        *("query_id", "query", "rank", "id", "text", "document_score", "tags", "score")
    ]
    assert [
        f"{row.query_id} Q0 {row.id.replace(' ', '%20')} {row.rank} {row.score!r} topicscan"
        for row in results.itertuples()
    ] == (tmp_path / "out/run.trec").read_text().splitlines()
    assert [*results["query"].unique()] == ["comet", "=mortgage"]
    assert results["text"].tolist() == rows["text"][results["document_score"]].tolist()
    assert results["text"][results["id"] == "a twin"].tolist() == [FORMULA]
    assert "topics" not in json.loads((tmp_path / "out/queries.jsonl").read_text().split("\n")[0])


def test_a_csv_file_is_guarded_and_replaced_only_while_it_is_ours(search, tmp_path):
    run, file = search[0], tmp_path / "out.csv"
    assert run("out.csv", "--depth", 25).code == 0
    results = pd.read_csv(file, encoding="utf-8-sig")
    assert results["rank"].tolist() == [*range(1, 26)] * 2
    assert f"'{FORMULA}" in set(results["text"])
    assert (results["query"][25], results["tags"][0]) == ("'=mortgage", '["a","b"]')
    assert "--overwrite" in run("out.csv").error
    assert "Wrote 4 results" in run("out.csv", "--overwrite", "--depth", 2).out
    file.write_bytes(noted := file.read_bytes().replace(b"\r\n", b",note\r\n"))
    assert run("out.csv", "--overwrite").error
    assert file.read_bytes() == noted


@pytest.mark.slow
def test_a_workbook_has_typed_cells_and_a_page_of_queries(search, tmp_path):
    run, rows = search
    assert run("out.xlsx").code == run("out.xlsx", "--overwrite", "--depth", 25).code == 0
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    [found] = [row for row in book["results"].rows if row[4].value == FORMULA]
    assert [cell.data_type for cell in found] == [*"ssnssnsn"]
    assert [row[:3] for row in book["queries"].values] == [
        *(("query_id", "query", "documents"), ("z", "comet", 25)),
        *(("a", "=mortgage", 25), ("none", "zebra", 0)),
    ]

    rows.loc[1, "text"] = "comet " * 6000
    rows.to_parquet(tmp_path / "in.parquet")
    assert "such as in the column 'text'" in run("long.xlsx").error
    assert not (tmp_path / "long.xlsx").exists()


@pytest.mark.slow
@pytest.mark.parametrize("out", ["out", "out.csv", "out.xlsx"])
def test_nothing_found_and_a_broken_row(cli, model_folder, tmp_path, out):
    (tmp_path / "in.jsonl").write_text('{"text": "comet orbit"}\n{broken\n')
    (tmp_path / "q.tsv").write_text("1\tzebra\n")
    flags = ["--queries", tmp_path / "q.tsv", "--max-rejects", 1, "--model", model_folder]
    cli("expand", tmp_path / "in.jsonl", *flags, "--keep", "text", "--out", tmp_path / out)
    if out == "out":
        results, rejects = (pd.read_parquet(tmp_path / out / n) for n in ("results", "_rejects"))
    else:
        results = (pd.read_csv if out == "out.csv" else pd.read_excel)(tmp_path / out)
        rejects = pd.read_csv(tmp_path / f"{out}.rejects.csv")
    assert (len(results), "text" in results, len(rejects)) == (0, True, 1)


def test_too_many_results_are_refused_before_the_search(attempt, corpus_file, tmp_path):
    (tmp_path / "q.tsv").write_text("".join(f"{number}\tcomet\n" for number in range(51)))
    flags = ["--queries", tmp_path / "q.tsv", "--depth", 1_000_000, "--out", tmp_path / "out"]
    assert "or lower --depth" in attempt("expand", corpus_file, *flags).error

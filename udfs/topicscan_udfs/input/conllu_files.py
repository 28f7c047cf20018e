"""Cut CoNLL-U files into documents, at their `# newdoc` comments."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa

from topicscan_udfs.engine.rejects import fault
from topicscan_udfs.engine.statuses import file_named
from topicscan_udfs.input.conllu import ConlluError, Line, blocks, read_document
from topicscan_udfs.input.decoding import Record, decoding, open_files, record_batches

_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b(?:\s*id\s*=\s*(.*\S))?")


def _documents(lines: Iterable[str]) -> Iterator[tuple[str | None, list[list[Line]]]]:
    name: str | None = None
    sentences: list[list[Line]] = []
    for block in blocks(lines):
        if start := next(filter(None, (_NEW_DOCUMENT.match(line) for _, line in block)), None):
            if any(not line.startswith("#") for each in sentences for _, line in each) or name:
                yield name, sentences
            name, sentences = start[1], []
        sentences.append(block)
    if sentences:
        yield name, sentences


def _records(lines: Iterable[str], file: str, is_tolerant: bool) -> Iterator[Record]:
    for name, sentences in _documents(lines):
        conllu = "\n\n".join("\n".join(line for _, line in each) for each in sentences)
        try:
            yield name, read_document(sentences)[0], conllu
        except ConlluError as error:
            yield fault(file, f"{error}.", conllu, is_tolerant)


def conllu_records(
    batches: Iterable[pa.RecordBatch], encoding: str, is_tolerant: bool
) -> Iterator[pa.RecordBatch]:
    """Each document's id if it has one, its text and its lines, as `record_batches` gives them."""
    for source, stream in open_files(batches, encoding):
        with decoding(file := file_named(source), encoding):
            yield from record_batches(source, _records(stream, file, is_tolerant), 3)

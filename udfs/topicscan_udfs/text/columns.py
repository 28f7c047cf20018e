"""The result columns that every job over words has."""

import pyarrow as pa

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.text.tokeniser import Tokenised

TOKEN_COLUMNS = pa.schema([("token_count", pa.int32()), ("unknown_token_count", pa.int32())])


def token_columns(tokenised: Tokenised) -> Columns:
    """STATUS and TOKEN_COLUMNS."""
    return {
        STATUS: statuses_of(tokenised.documents, tokenised.form_counts),
        "token_count": pa.array(tokenised.lengths, pa.int32()),
        "unknown_token_count": pa.array(tokenised.unknown_counts, pa.int32()),
    }

"""Say what became of a job's rows and words."""

from topicscan.engine.facts import Summary
from topicscan_udfs.engine.statuses import DROPPED, STATUSES, UNSURE


def account(totals: Summary) -> Summary:
    """Say what became of the rows and the words, from a job's totals."""
    statuses = *STATUSES, DROPPED, UNSURE
    by_status = {status: totals[status] for status in statuses if status in totals}
    summary: Summary = {"rows_out": sum(by_status.values()), "rows_by_status": by_status}
    if "token_count" in totals:
        tokens, unknown = totals["token_count"], totals["unknown_token_count"]
        share = unknown / tokens if tokens else 0.0
        summary |= {"tokens": tokens, "unknown_tokens": unknown, "unknown_word_share": share}
    return summary

"""Apply any topic model's word counts: inference, a scan's columns, and scores."""

"""What all topic models share: storage, names, edits, evidence and the verdict."""

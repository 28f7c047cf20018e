"""One-scan LDA, and what all topic models share with it."""

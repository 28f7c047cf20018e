"""The rules for words, the vocabulary, and phrases."""

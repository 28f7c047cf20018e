"""The jobs of relevance models, the classifier, search and stemming."""

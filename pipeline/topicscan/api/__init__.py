"""The Python front, with no JVM: `topicscan.load`, `topicscan.fit`, and their models."""

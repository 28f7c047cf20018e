"""Cleaning: what is no word is blanked where it stands, so every word keeps its place."""

"""From the bytes of files, from stored graphs and from vectors to records."""

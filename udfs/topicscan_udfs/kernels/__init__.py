"""What every kernel is built from: compiling, vector lanes, random numbers and threads."""

"""One adapter for each library that natfit's models are compared with."""

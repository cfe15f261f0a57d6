"""The pool as rows of facts, and back."""

"""Models and their history: content, versions, the hash chain, and reading them back."""

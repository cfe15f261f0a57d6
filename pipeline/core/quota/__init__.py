"""The queue tree: what each queue may use, what it does use, and which flavor a pod set gets."""

"""Reading logs and replaying them. The readers import nothing of the core, so the auditor shares them."""

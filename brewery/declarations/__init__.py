"""What all declarations share: the base model, the registry of names, pasted values, sizes and secrets."""

"""What all file formats share: their declarations, readers and writers. `brewery.storage` holds the bytes."""

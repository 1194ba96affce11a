"""What a job leaves of its bad rows: the rejects file, and the notes that let its records be read again."""

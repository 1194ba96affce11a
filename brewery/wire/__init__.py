"""What passes between processes: messages, keys, versions, addresses and shared memory."""
